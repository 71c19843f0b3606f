"""Show a header of wrappers in a notebook."""

import re

from IPython.display import Markdown, display

from autograder.course import CourseError
from autograder.planner.headers import supplied_headers, wrapper_names

_HEADING = re.compile(r"^// ---- (.+) ----\n", re.MULTILINE)


def show_header(name: str, *sections: str) -> None:
    """Show a header that answers can include: all of it, or only what is under these `// ---- NAME ----` lines."""
    if name not in wrapper_names():
        raise CourseError(f"There is no header {name!r}. There are: {', '.join(wrapper_names())}.")
    whole = supplied_headers()[name]
    _, *parts = _HEADING.split(whole)
    texts = dict(zip(parts[::2], parts[1::2], strict=True))
    if unknown := [section for section in sections if section not in texts]:
        raise CourseError(f"{name} has no section {unknown[0]!r}. It has: {', '.join(texts)}.")
    text = "\n\n".join(texts[section].strip() for section in sections) or whole.strip()
    display(Markdown(f"From `#include <{name}>`:\n\n```c++\n{text}\n```"))
