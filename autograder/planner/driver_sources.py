"""Carry a driver into the sandbox as text, since a confined sandbox cannot read the folder that holds the oracles."""

import ast
import functools
import sys
from collections.abc import Iterator, Mapping
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name, spec_from_loader
from pathlib import Path

from autograder.mounting import MOUNTED
from autograder.plan import Record


class Source(Record):
    path: str  # ends in __init__.py for a package
    text: str


@functools.cache
def sources_of(driver: str) -> dict[str, Source]:
    """Return the driver's module, and those that it imports, directly or not, as far as the sandbox hides them."""
    sources: dict[str, Source] = {}
    wanted = [driver.partition(":")[0]]
    while wanted:
        name = wanted.pop()
        if name in sources or not _is_hidden(name) or not (spec := _spec(name)):
            continue
        path = spec.origin or f"{next(iter(spec.submodule_search_locations or ()))}/__init__.py"
        sources[name] = Source(path=path, text=Path(path).read_text(encoding="utf-8-sig") if spec.origin else "")
        wanted += [name.rpartition(".")[0], *_imported(sources[name].text, spec.parent or "")]
    return sources


def make_importable(sources: Mapping[str, Source]) -> None:
    """In the sandbox, let these modules be imported from their text."""
    _FINDER.sources |= sources
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def _is_hidden(name: str) -> bool:
    top, part, *_ = f"{name}.".split(".")
    if top in MOUNTED:
        return True
    return top == "autograder" and part not in ("", "planner") and (Path(__file__).parents[1] / part).is_dir()


def _spec(name: str) -> ModuleSpec | None:
    try:
        return find_spec(name)
    except ModuleNotFoundError:  # the name of something inside a module
        return None


def _imported(text: str, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


class _Loader(SourceLoader):
    def __init__(self, source: Source) -> None:
        self._source = source

    def get_filename(self, fullname: str) -> str:
        return self._source.path

    def get_data(self, path: str) -> bytes:
        return self._source.text.encode()


class _Finder(MetaPathFinder):
    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_loader(fullname, _Loader(self.sources[fullname])) if fullname in self.sources else None


_FINDER = _Finder()
