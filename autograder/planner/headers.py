"""The headers that the course supplies: stand-ins for the C library's, and its own wrappers of instructions."""

import re
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent / "include"
_WRAPPED = {  # what no exercise asks for by hand
    "fence.proxy.async": "fence_proxy_async()",
    "cp.async.bulk.commit_group": "tma_store_commit()",
    "cp.async.bulk.wait_group.read": "tma_store_wait()",
    "wgmma.fence.sync.aligned": "wgmma_fence(sums)",
    "wgmma.commit_group": "wgmma_commit()",
    "wgmma.wait_group": "wgmma_wait(sums)",
    'asm volatile("" : "+f"(sum))': "pin(sums)",
    "cluster.sync()": "cluster_sync()",
}


@cache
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


def header_with(name: str) -> str | None:
    """Return the header of wrappers that defines a function or a type of this name."""
    defined = re.compile(rf"^(?:WRAPPER \w+|struct|enum) {re.escape(name)}\b", re.MULTILINE)
    return next((each for each in wrapper_names() if defined.search((FOLDER / each).read_text(encoding="utf-8"))), None)


def in_wrappers_terms(advice: str, source: str) -> str:
    """Return advice with the wrappers' names in place of the instructions', if the CUDA C++ includes them."""
    for instruction, wrapper in _WRAPPED.items() if wrappers_included(source) else ():
        advice = re.sub(rf"`?{re.escape(instruction)}(?!\.?\w)`?", f"`{wrapper}`", advice)
    return advice
