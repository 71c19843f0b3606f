"""What `bench` times the solutions beside. CUB's device-wide algorithms are host code, so they need nvcc."""

import ctypes
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from autograder.timing import Library

SOURCE = Path(__file__).with_name("cub.cu")


@cache
def compiled_cub() -> ctypes.CDLL:
    """Compile cub.cu for this machine's card, or load what an earlier run compiled."""
    import torch

    flags = ["-O3", "-shared", "-Xcompiler=-fPIC", "-arch=sm_{}{}".format(*torch.cuda.get_device_capability())]
    recipe = SOURCE.read_bytes() + subprocess.check_output(["nvcc", "--version"]) + str(flags).encode()
    library = user_cache_path("kernel-course", ensure_exists=True) / f"cub-{hashlib.sha256(recipe).hexdigest()[:16]}.so"
    if not library.exists():
        draft = library.with_suffix(f".{os.getpid()}")
        subprocess.run(["nvcc", *flags, SOURCE, "-o", draft], check=True)
        draft.replace(library)
    return ctypes.CDLL(str(library))


def _with_scratch(name: str, source: Any, out: Any) -> tuple[Callable[[], None]]:
    """Return a call of one of cub.cu's functions, with its scratch allocated beforehand."""
    import torch

    nbytes = ctypes.c_size_t()

    def call(scratch: Any) -> None:
        pointers = [ctypes.c_void_p(None if x is None else x.data_ptr()) for x in (scratch, source, out)]
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if error := compiled_cub()[name](pointers[0], ctypes.byref(nbytes), *pointers[1:], len(source), stream):
            raise RuntimeError(f"CUB's {name} failed with CUDA error {error}")

    call(None)
    return (partial(call, torch.empty(nbytes.value, dtype=torch.uint8, device=out.device)),)


def _call(prepared: Callable[[], None]) -> None:
    prepared()


def _cub(name: str) -> tuple[Library, ...]:
    return (Library("CUB", _call, prepare=partial(_with_scratch, name)),) if shutil.which("nvcc") else ()


def _cumsum(x: Any, out: Any) -> None:
    import torch

    torch.cumsum(x, 0, dtype=out.dtype, out=out)


HISTOGRAMS = _cub("count_bytes")
SCANS = (*_cub("inclusive_sum"), Library("torch.cumsum", _cumsum))
