"""Interpreter settings for the processes that this package starts. Importing the package changes none of them.

`python -m autograder.startup MODULE [ARGS]` applies them, and then does what `python -m MODULE [ARGS]` does.
"""

import gc
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Importing torch and decoding PTX make many objects and no garbage. The default looks for some after every 700.
_OBJECTS_PER_COLLECTION = 20_000


def tune_process() -> None:
    """Shorten this process's imports. Call it first, and only from an entry point."""
    # jsonschema imports this if it can, for a format that no notebook has. Building its grammars takes over a second.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    gc.set_threshold(_OBJECTS_PER_COLLECTION)


@contextmanager
def fewer_collections() -> Iterator[None]:
    """Collect garbage less often for a while, in a process that may be the user's, and then restore the setting."""
    before = gc.get_threshold()
    if not 0 < before[0] < _OBJECTS_PER_COLLECTION:  # off, or raised already, perhaps by another thread
        yield
        return
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def module_command(module: str) -> list[str]:
    """Return the command that runs a module in a new, tuned process, without the working directory on its path."""
    return [sys.executable, "-P", "-m", "autograder.startup", module]


if __name__ == "__main__":
    tune_process()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
