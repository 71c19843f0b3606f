"""A torch.distributed backend whose ranks exchange tensors as files in a private folder.

Gloo listens on TCP ports, which any user of the machine can reach and which a confined answer may not open.
"""

import functools
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

NAME = "files"
_POLL_SECONDS = 0.001
_COLLECTIVE = "collective"  # in place of a tag, which is a number
_REDUCTIONS = {
    "SUM": torch.add, "AVG": torch.add, "PRODUCT": torch.mul, "MIN": torch.minimum, "MAX": torch.maximum,
    "BAND": torch.bitwise_and, "BOR": torch.bitwise_or, "BXOR": torch.bitwise_xor,
}  # fmt: skip


def register(folder: Path) -> None:
    """Make the backend known to this process. Every rank must name the same folder."""

    def create(options: Any, _: Any) -> "FileGroup":
        return FileGroup(folder / f"group-{options.group_id}", options.group_rank, options.group_size)

    dist.Backend.register_backend(NAME, create, extended_api=True, devices=["cpu"])


class _Work(dist.Work):
    """An operation that is over once `poll` has returned True."""

    def __init__(self, poll: Callable[[], bool] = lambda: True) -> None:
        super().__init__()
        self._poll, self._over = poll, False

    def is_completed(self) -> bool:
        self._over = self._over or self._poll()
        return self._over

    def wait(self, timeout: object = None) -> bool:
        while not self.is_completed():
            time.sleep(_POLL_SECONDS)
        return True


class FileGroup(dist.ProcessGroup):
    """The methods are those that torch.distributed's functions call. Collectives are over when they return."""

    def __init__(self, prefix: Path, rank: int, size: int) -> None:
        super().__init__(rank, size)
        self._prefix, self._rank, self._ranks = prefix, rank, range(size)
        self._counts: Counter[str] = Counter()
        self._receiving: list[_Work] = []

    def send(self, tensors: Sequence[Tensor], destination: int, tag: int | str) -> _Work:
        """Start a send. As on a GPU, it completes only when its partner receives it."""
        path = self._next("out", self._rank, destination, tag)
        draft = path.with_suffix(".draft")
        draft.write_bytes(tensors[0].detach().flatten().contiguous().view(torch.uint8).numpy().tobytes())
        draft.rename(path)

        def taken() -> bool:
            self._receiving = [work for work in self._receiving if not work.is_completed()]
            return not path.exists()

        return _Work(taken)

    def recv(self, tensors: Sequence[Tensor], source: int, tag: int | str) -> _Work:
        path, (tensor,) = self._next("in", source, self._rank, tag), tensors

        def arrived() -> bool:
            if not path.exists():
                return False
            data = np.fromfile(path, np.uint8)
            path.unlink()
            if data.size != tensor.nbytes:
                raise RuntimeError(f"rank {source} sent {data.size} bytes to a tensor of {tensor.nbytes} bytes")
            if data.size:
                tensor.detach().copy_(torch.from_numpy(data).view(tensor.dtype).view(tensor.shape))
            return True

        self._receiving = [*(work for work in self._receiving if not work.is_completed()), work := _Work(arrived)]
        return work

    def recv_anysource(self, tensors: Sequence[Tensor], tag: int) -> _Work:
        raise ValueError("name the rank to receive from with `src`, as NCCL requires")

    def alltoall(self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], options: Any = None) -> _Work:
        if len(outputs) != len(self._ranks) or len(inputs) != len(self._ranks):
            raise ValueError(f"the list needs one tensor for each of the {len(self._ranks)} ranks")
        for rank, tensor in enumerate(inputs):
            self.send([tensor], rank, _COLLECTIVE)
        for rank, tensor in enumerate(outputs):
            self.recv([tensor], rank, _COLLECTIVE).wait()
        return _Work()

    def all_to_all_single(
        self, output: Tensor, tensor: Tensor, output_sizes: list[int], sizes: list[int], options: Any = None
    ) -> _Work:
        outputs = output.split(output_sizes) if output_sizes else self._shares(output)
        return self.alltoall(outputs, tensor.split(sizes) if sizes else self._shares(tensor))

    def allgather(self, outputs: Sequence[Sequence[Tensor]], inputs: Sequence[Tensor], options: Any = None) -> _Work:
        if any(each.dtype != inputs[0].dtype or each.shape != inputs[0].shape for each in outputs[0]):
            raise ValueError("every tensor of the list must have the type and the shape of the one that is gathered")
        return self.alltoall(outputs[0], [inputs[0]] * len(self._ranks))

    def all_gather_single(self, output: Tensor, tensor: Tensor, options: Any = None) -> _Work:
        return self.allgather([self._shares(output.view(-1))], [tensor.flatten()])

    def gather(self, outputs: Sequence[Sequence[Tensor]], inputs: Sequence[Tensor], options: Any) -> _Work:
        return self.allgather(outputs if self._rank == options.rootRank else [self._blanks(inputs[0])], inputs)

    def scatter(self, outputs: Sequence[Tensor], inputs: Sequence[Sequence[Tensor]], options: Any) -> _Work:
        received = self._blanks(outputs[0])
        received[options.rootRank] = outputs[0]
        return self.alltoall(received, inputs[0] if self._rank == options.rootRank else self._blanks(outputs[0]))

    def broadcast(self, tensors: Sequence[Tensor], options: Any) -> _Work:
        return self.scatter(tensors, [[tensors[0]] * len(self._ranks)], options)

    def reduce_scatter(self, outputs: Sequence[Tensor], inputs: Sequence[Sequence[Tensor]], options: Any) -> _Work:
        self.alltoall(parts := self._blanks(outputs[0]), inputs[0])
        operation = options.reduceOp.op.name
        total = functools.reduce(_REDUCTIONS[operation], parts)
        outputs[0].detach().copy_(total / len(parts) if operation == "AVG" else total)
        return _Work()

    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, options: Any) -> _Work:
        return self.reduce_scatter([output], [self._shares(tensor.flatten())], options)

    def allreduce(self, tensors: Sequence[Tensor], options: Any) -> _Work:
        return self.reduce_scatter(tensors, [[tensors[0]] * len(self._ranks)], options)

    def reduce(self, tensors: Sequence[Tensor], options: Any) -> _Work:
        return self.allreduce(tensors if self._rank == options.rootRank else [tensors[0].clone()], options)

    def barrier(self, opts: Any = None) -> _Work:
        return self.allgather([self._blanks(torch.empty(0))], [torch.empty(0)])

    def getBackendName(self) -> str:
        return NAME

    # Their names before torch 2.13.
    alltoall_base, _allgather_base, _reduce_scatter_base = all_to_all_single, all_gather_single, reduce_scatter_single

    def _next(self, side: str, source: int, destination: int, tag: int | str) -> Path:
        """Return the file of the next message. Its sender and its receiver each count for themselves."""
        route = f"{source}-{destination}-{tag}"
        self._counts[side + route] += 1
        return Path(f"{self._prefix}-{route}-{self._counts[side + route]}")

    def _blanks(self, like: Tensor) -> list[Tensor]:
        return [torch.zeros_like(like) for _ in self._ranks]

    def _shares(self, tensor: Tensor) -> Sequence[Tensor]:
        return tensor.unflatten(0, (len(self._ranks), -1)).unbind()
