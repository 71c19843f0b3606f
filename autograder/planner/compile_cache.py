"""Compiled kernels on disk, since whatever a sandbox's child holds in memory ends with its one request."""

import contextlib
import hashlib
import os
import pickle
from functools import lru_cache
from pathlib import Path

from autograder.answer import includes_own_file
from autograder.plan import Target
from autograder.planner import assembler, headers, host_code, nvrtc
from autograder.shared_cache import CACHE_VARIABLE

_COMPILER = [Path(module.__file__ or "") for module in (nvrtc, assembler, host_code)]


@lru_cache(maxsize=64)
def compile_kernel(source: str, name: str, target: Target) -> nvrtc.Compiled:
    """Compile a kernel, or load it from the cache.

    Only a sandbox's child may call this: an answer can write to the folder, and these files are pickles.
    """
    if includes_own_file(source):
        return nvrtc.compile_kernel(source, name, target)
    compiler = (nvrtc.version(), headers.headers_for(source), [path.read_bytes() for path in _COMPILER])
    key = repr((source.rstrip(), name, target, compiler))
    path = Path(os.environ[CACHE_VARIABLE], f"{hashlib.sha256(key.encode()).hexdigest()}.nvrtc")
    with contextlib.suppress(FileNotFoundError):
        kept: nvrtc.Compiled = pickle.loads(path.read_bytes())
        return kept
    compiled = nvrtc.compile_kernel(source, name, target)
    with contextlib.suppress(OSError):
        draft = path.with_suffix(f".{os.getpid()}")  # another sandbox may be reading
        draft.write_bytes(pickle.dumps(compiled))
        draft.replace(path)
    return compiled
