"""The headers that the course supplies: stand-ins for the C library's, and its own wrappers of instructions."""

import re
from pathlib import Path

FOLDER = Path(__file__).parent / "include"


def supplied_headers() -> dict[str, str]:
    """Return the text of each header that the course supplies, by the name under which it is included."""
    paths = sorted(path for path in FOLDER.rglob("*") if path.is_file())
    return {path.relative_to(FOLDER).as_posix(): path.read_text(encoding="utf-8") for path in paths}


def wrapper_names() -> list[str]:
    """Return the names of the headers of wrappers, which are the folder's own .cuh files."""
    return sorted(path.name for path in FOLDER.glob("*.cuh"))


def wrappers_included(source: str) -> set[str]:
    """Return the headers of wrappers that CUDA C++ includes, itself or through one of them."""
    named = set(re.findall(r'#\s*include\s*[<"]([^>"]+)', source)).intersection(wrapper_names())
    return named.union(*(wrappers_included((FOLDER / name).read_text(encoding="utf-8")) for name in named))


def headers_for(source: str) -> dict[str, str]:
    """Return the supplied headers that CUDA C++ may need: every stand-in, and the wrappers that it includes."""
    unused = set(wrapper_names()) - wrappers_included(source)
    return {name: text for name, text in supplied_headers().items() if name not in unused}
