"""The search page, and the passages that it searches: each paragraph of the pages and of the notebooks' prose."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

from docutils import nodes
from markdown_it import MarkdownIt
from sphinx.application import Sphinx

from autograder.notebook_file import read_cells

SCRIPT = Path(__file__).with_name("static") / "search.js"  # built from web/site/search.ts
_PASSAGES = "_static/passages.js"  # a script, since a page that is opened from disk may not fetch
_PAGE = f"""<h1>Search</h1>
<form class="kc-search" role="search"><input type="search" name="q" aria-label="Search the course"></form>
<p id="search-status" role="status"></p><ol id="search-results"></ol>
<script src="{_PASSAGES}"></script><script src="_static/{SCRIPT.name}"></script>"""


class Passage(TypedDict):
    page: str
    heading: str
    text: str
    address: str


def page_passages(doctree: nodes.document, address: str) -> Iterator[Passage]:
    """Yield a page's paragraphs, table rows and glossary entries, and give each an id to link to."""
    page = _heading(doctree)
    blocks = doctree.findall(lambda node: isinstance(node, nodes.paragraph | nodes.row | nodes.definition_list_item))
    for number, block in enumerate(list(blocks)):
        if not isinstance(block, nodes.Element) or _ancestor(block, nodes.row, nodes.definition_list_item):
            continue
        heading, target, text = _heading(_ancestor(block, nodes.section) or doctree), block, block.astext()
        if isinstance(block, nodes.definition_list_item):
            target = next(block.findall(nodes.term))
            if target["ids"]:  # only a glossary's terms have them
                heading, text = ", ".join(term.astext() for term in block.findall(nodes.term)), block[-1].astext()
        target["ids"] = target["ids"] or [f"passage-{number}"]
        yield Passage(page=page, heading=heading, text=" ".join(text.split()), address=f"{address}#{target['ids'][0]}")


def notebook_passages(path: Path, address: str) -> Iterator[Passage]:
    """Yield the paragraphs of a notebook's Markdown, without the exercises' hints."""
    page = heading = ""
    parser = MarkdownIt()
    for cell in read_cells(path):
        if cell.cell_type != "markdown" or str(cell.id).endswith("-terms"):
            continue
        tokens = parser.parse(cell.text)
        for opening, token in zip(tokens, tokens[1:], strict=False):
            parts = (
                part.content if part.type != "softbreak" else " "
                for part in token.children or ()
                if part.type != "html_inline"
            )
            text = " ".join("".join(parts).replace("|", " ").replace("---", "").split())
            if opening.type == "heading_open":
                page, heading = page or text, text
            elif text:
                yield Passage(
                    page=page or path.stem, heading=heading, text=text, address=f"{address}#cell-id={cell.id}"
                )


def _heading(part: nodes.Element) -> str:
    return next((title.astext() for title in part.findall(nodes.title)), "")


def _ancestor(node: nodes.Element, *kinds: type[nodes.Element]) -> nodes.Element | None:
    parent = node.parent
    return parent if parent is None or isinstance(parent, kinds) else _ancestor(parent, *kinds)


def setup(app: Sphinx) -> dict[str, Any]:
    passages: list[Passage] = []

    def replace_sphinx_search(app: Sphinx) -> None:
        app.builder.search = False  # type: ignore[attr-defined]

    def gather(app: Sphinx, doctree: nodes.document, name: str) -> None:
        passages.extend(page_passages(doctree, app.builder.get_target_uri(name)))

    def search_page(app: Sphinx) -> Iterator[tuple[str, dict[str, Any], str]]:
        for name in app.config.course_notebooks.values():
            path = Path(app.config.course_root, "release", f"{name}.ipynb")
            passages.extend(notebook_passages(path, f"notebooks/{name}.ipynb"))
        script = Path(app.outdir, _PASSAGES)
        script.parent.mkdir(exist_ok=True)
        script.write_text(f"const PASSAGES = {json.dumps(passages)};\n", encoding="utf-8")
        yield "search", {"title": "Search", "body": _PAGE}, "page.html"

    app.connect("config-inited", lambda _, config: config.html_static_path.append(str(SCRIPT)))
    app.connect("builder-inited", replace_sphinx_search)
    app.connect("doctree-resolved", gather)
    app.connect("html-collect-pages", search_page)
    return {}
