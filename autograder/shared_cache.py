"""The folder that `KERNEL_COURSE_CACHE` names, in which processes keep their work for each other and for later runs."""

import os
from pathlib import Path

CACHE_VARIABLE = "KERNEL_COURSE_CACHE"


def shared_cache() -> Path | None:
    """Return the folder, if one is named and it is ours alone: it holds pickles, and marks rest on it."""
    if not (named := os.environ.get(CACHE_VARIABLE)):
        return None
    folder = Path(named).resolve()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder if folder.stat().st_uid == os.geteuid() and not folder.stat().st_mode & 0o022 else None
