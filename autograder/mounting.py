"""Make a folder importable under a package name, wherever it lies. Lessons are imported this way."""

import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

MOUNTED: dict[str, Path] = {}


def mount(packages: Mapping[str, Path]) -> None:
    """Let each name be imported as the package in its folder."""
    for name, folder in packages.items():
        if MOUNTED.get(name) == folder:
            continue
        if [*getattr(sys.modules.get(name), "__path__", ())] != [str(folder)]:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(folder)]
            sys.modules[name] = module_from_spec(spec)
        MOUNTED[name] = folder


class Mounts:
    """Unpickling this mounts the sender's packages, so that functions later in the same pickle can be imported."""

    def __reduce__(self) -> tuple[Any, ...]:
        return mount, (dict(MOUNTED),)
