"""Make `torch.cuda` describe the card that a plan is made for, on any machine."""

from contextlib import nullcontext
from dataclasses import dataclass
from types import SimpleNamespace

import torch

from autograder.cards import CARDS
from autograder.plan import MAX_THREADS, Target

WARP_SIZE = 32
REGISTERS = 64 << 10  # of an SM, on every supported card
_RESERVED_SHARED_BYTES = 1024  # of each block, from sm_80 on


@dataclass(frozen=True)
class _Properties:
    """Stands for what `torch.cuda.get_device_properties` returns."""

    name: str
    major: int
    minor: int
    multi_processor_count: int
    max_threads_per_multi_processor: int
    shared_memory_per_block_optin: int
    shared_memory_per_multiprocessor: int
    shared_memory_per_block: int = 48 << 10
    max_threads_per_block: int = MAX_THREADS
    regs_per_multiprocessor: int = REGISTERS
    warp_size: int = WARP_SIZE

    def __getattr__(self, name: str) -> None:
        raise AttributeError(f"A launcher cannot read the device's `{name}`. It can read {', '.join(vars(self))}.")


def aim_at(target: Target) -> None:
    """Replace the functions of `torch.cuda` that launchers call. Only a sandbox's child may do that."""
    card = _properties(target)
    stream = SimpleNamespace(cuda_stream=0, synchronize=lambda: None)
    results = {
        "get_device_properties": card,
        "get_device_capability": (card.major, card.minor),
        "get_device_name": card.name,
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "current_stream": stream,
        "device": nullcontext(),
        "set_device": None,
        "synchronize": None,  # a plan's steps run in order, so there is nothing to wait for
    }
    for name, result in results.items():
        setattr(torch.cuda, name, lambda *_, result=result, **__: result)


def _properties(target: Target) -> _Properties:
    names = (
        f"NVIDIA {card.name}" for card in CARDS.values() if (card.arch, card.sm_count) == (target.arch, target.sm_count)
    )
    major, minor = divmod(target.arch, 10)
    return _Properties(
        name=next(names, f"NVIDIA sm_{target.arch}"),
        major=major,
        minor=minor,
        multi_processor_count=target.sm_count,
        max_threads_per_multi_processor=32 * target.sm_warps,
        shared_memory_per_block_optin=target.shared_limit,
        shared_memory_per_multiprocessor=target.shared_limit + _RESERVED_SHARED_BYTES * (major >= 8),
    )
