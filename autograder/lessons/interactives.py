"""The interactives. Each NAME.js is an ES module, which the site and the notebooks both show."""

import json
import re
from typing import Any

from autograder.course import Course

FOLDER = Course.shipped().lessons / "book/interactives"
STYLE = FOLDER / "kit.css"
_IMPORT = re.compile(r'^import (?P<names>.+) from "\./(?P<file>[\w.]+)".*;$', re.MULTILINE)
# A custom element finds its own place, however many copies of an output a page holds.
_EMBEDDED = """<kc-{name} id="{name}" class="kc-interactive">
This interactive's script has not run. In a notebook, run its cell again.
</kc-{name}><script type="module">{module}
if (!customElements.get("kc-{name}")) customElements.define("kc-{name}", class extends HTMLElement {{
  connectedCallback() {{
    if (this.querySelector(".kci")) return;
    this.replaceChildren();
    widget.render({{ el: this }});
  }}
}});
</script>"""


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*-*.js"))


def cards() -> dict[str, dict[str, Any]]:
    """Return each card's data-sheet figures. Limits are those of one SM."""
    table: dict[str, dict[str, Any]] = json.loads(_text("cards.json"))
    return table


def bundle(name: str) -> str:
    """Return an interactive with its imports inlined, since neither a notebook nor a page on disk can fetch them."""
    if name not in names():
        raise ValueError(f"There is no interactive {name!r}. There are: {', '.join(names())}.")
    return _IMPORT.sub(_imported, _text(f"{name}.js"))


def embedded(name: str) -> str:
    """Return HTML that shows an interactive. It needs no kernel, so in a saved notebook it outlasts a restart."""
    module = bundle(name).replace("export default ", "const widget = ")
    return _EMBEDDED.format(name=name, module=module)


def _imported(statement: re.Match[str]) -> str:
    text = _text(statement["file"])
    return f"const {statement['names']} = {text};" if statement["file"].endswith(".json") else text


def _text(file: str) -> str:
    return (FOLDER / file).read_text(encoding="utf-8")
