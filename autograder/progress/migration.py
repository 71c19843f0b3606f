"""Rewrite the imports that an earlier release put in notebooks, as course/moved.toml says where each went."""

import ast
import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from autograder.course import Course, CourseError
from autograder.lessons.catalog import SHIPPED_PACKAGE, read_toml
from autograder.notebook_file import read_cells
from autograder.stored import replacing

_FROM = r"from[ \t]+(autograder[\w.]*)[ \t]+import[ \t]*(\([^()]*\)|[\w ,*\t]+?)"
_STATEMENT = rf"(?:{_FROM}|import[ \t]+(autograder[\w.]*)\.(\w+[ \t]+as[ \t]+\w+))([ \t]*#.*)?[ \t]*$"
_IMPORT = re.compile(_STATEMENT, re.MULTILINE)
_RUN_OF_IMPORTS = re.compile(rf"^(?P<indent>[ \t]*){_STATEMENT}(?:\n(?P=indent){_STATEMENT})*", re.MULTILINE)
_OWN = r"autograder\.exercises\.own"  # the package that exercises/ was
_ANSWER = re.compile(r"\s*%%(?:cuda|launcher|triton|answer)\b")


class _Imported(NamedTuple):
    module: str
    name: str
    alias: str

    def statement(self, module: str, name: str) -> str:
        return f"from {module} import {name}{'' if self.alias in (name, '*') else f' as {self.alias}'}"


@cache
def _moves() -> dict[str, Any]:
    return read_toml(Course.shipped().lessons / "moved.toml")


def migrated_cell(text: str, notebook: str) -> str:
    """Return a code cell with today's imports. Every name that it bound is still bound, so later cells need no edit."""
    if _ANSWER.match(text):
        return text
    for old, new in _moves()["text"].items():
        text = text.replace(old, new)
    return _RUN_OF_IMPORTS.sub(lambda run: _through_the_facade(run, notebook), text)


def migrated_module(text: str) -> str:
    """Return a file of exercises/weekN/ with today's imports."""

    def direct(run: re.Match[str]) -> str:
        lines = []
        for statement in _IMPORT.finditer(run[0]):
            names = [(each, _new_place(each, "")) for each in _names(statement)]
            moved = [each.statement(*_importable(*place)) for each, place in names if place]
            kept = [each.statement(each.module, each.name) for each, place in names if not place]
            lines += [*kept, *moved] if moved else [statement[0]]
        return "\n".join(run["indent"] + line for line in lines)

    text = re.sub(rf"\bfrom {_OWN}\b\.?", "from ..", text)
    text = re.sub(rf"""(["']){_OWN}\b""", r'__name__.partition(".")[0] + \1', text)  # a driver's name
    return _RUN_OF_IMPORTS.sub(direct, text)


def without_proxies(text: str) -> str:
    """Take `proxies=` out of each call of `Speed` or `replace`. Estimates have taken the place of those counts."""
    data = text.encode(errors="surrogateescape")  # the columns count bytes
    try:
        calls = [node for node in ast.walk(ast.parse(data)) if isinstance(node, ast.Call)]
    except SyntaxError:
        return text
    starts = [0, *accumulate(map(len, data.splitlines(keepends=True)))]
    spans = [
        (starts[each.lineno - 1] + each.col_offset, starts[(each.end_lineno or 0) - 1] + (each.end_col_offset or 0))
        for call in calls
        for each in call.keywords
        if each.arg == "proxies" and ast.unparse(call.func).rpartition(".")[2] in ("Speed", "replace")
    ]
    for start, end in sorted(spans, reverse=True):
        before, after = data[:start], re.sub(rb"\A\s*,[ \t]*", b"", data[end:])
        if before.rstrip(b" \t").endswith(b"\n") and (rest := re.match(rb"[ \t]*(#.*)?\r?\n", after)):
            before, after = before.rstrip(b" \t"), after[rest.end() :]  # it had its lines to itself
        data = before + after
    return data.decode(errors="surrogateescape")


def is_old(path: Path) -> bool:
    """Return whether a notebook has an import to rewrite. One that cannot be read has none."""
    try:
        cells = [cell.text for cell in read_cells(path) if cell.cell_type == "code"]
    except CourseError:
        return False
    return any(migrated_cell(text, path.stem) != text for text in cells)


def migrate_notebook(path: Path) -> None:
    """Rewrite a notebook's imports in place. All else in its file stays."""
    notebook = json.loads(path.read_text(encoding="utf-8-sig"))
    for stored, cell in zip(notebook["cells"], read_cells(path), strict=True):
        if cell.cell_type == "code" and (text := migrated_cell(cell.text, path.stem)) != cell.text:
            stored["source"] = text.splitlines(keepends=True)
    with replacing(path) as draft:
        draft.write_text(json.dumps(notebook, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def _through_the_facade(run: re.Match[str], notebook: str) -> str:
    kept, wanted, bindings = [], set(), []
    for statement in _IMPORT.finditer(run[0]):
        names = list(_names(statement))
        staying = [each for each in names if not _new_place(each, notebook) and not _is_in_the_facade(each)]
        if staying == names:
            kept.append(statement[0])
            continue
        kept += [each.statement(each.module, each.name) for each in staying]
        for each in names:
            if place := _new_place(each, notebook):
                function, value = _expression(*place)
                wanted.add(function)
                line = f"globals().update(vars({value}))" if each.name == "*" else f"{each.alias} = {value}"
                bindings.append(line + (statement[5] or ""))
            elif each not in staying:
                wanted.add(each.name if each.alias == each.name else f"{each.name} as {each.alias}")
    if not wanted:
        return run[0]
    imports = [f"from autograder.notebook import {', '.join(sorted(wanted))}", *kept]
    return "\n\n".join("\n".join(run["indent"] + line for line in lines) for lines in (imports, bindings) if lines)


def _names(statement: re.Match[str]) -> Iterator[_Imported]:
    for item in re.sub(r"#.*|[()]", "", statement[2] or statement[4]).split(","):
        if words := item.split():
            yield _Imported(statement[1] or statement[3], words[0], words[-1])


def _is_in_the_facade(imported: _Imported) -> bool:
    return f"{imported.module}.{imported.name}" in _moves()["facade"]


def _new_place(imported: _Imported, notebook: str) -> tuple[str, str] | None:
    """Return the module's path under course/, and the name in it, which is empty if the module itself was imported."""
    modules = _moves()["modules"]
    for name, successors in _moves()["in"].items():
        modules = modules | successors if notebook.startswith(name) else modules  # or a copy, as JupyterLab names it
    if path := modules.get(f"{imported.module}.{imported.name}"):
        return path, ""
    return (modules[imported.module], imported.name) if imported.module in modules else None


def _expression(path: str, name: str) -> tuple[str, str]:
    """Return the function of `autograder.notebook` that reaches it, and the expression that does."""
    *folders, module = path.split("/")
    attribute = f".{name}" if name.isidentifier() else ""
    if folders == ["common"]:
        return "common", f'common("{module}"){attribute}'
    notebook = re.sub(r"^n(?=\d)", "", folders[-1])  # a folder that can be imported cannot begin with a digit
    return "lesson", f'lesson("{notebook}").{module}{attribute}'


def _importable(path: str, name: str) -> tuple[str, str]:
    *package, last = [SHIPPED_PACKAGE, *path.split("/"), *filter(None, [name])]
    return ".".join(package), last
