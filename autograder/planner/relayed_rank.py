"""The driver of one rank: a torch.distributed backend that hands every tensor to the referee in relay.py."""

import functools
import itertools
import pickle
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from autograder.planner.driving import RefereeLine
from autograder.planner.file_group import FileGroup
from autograder.planner.ranks import announce_collectives
from autograder.planner.worker import answer_sites

_BACKEND = "relay"


def drive(answer: Callable[..., Any], line: RefereeLine) -> None:
    rank, ranks, arguments = line.receive()
    torch.set_num_threads(1)

    def create(options: Any, _: Any) -> _RelayedGroup:
        return _RelayedGroup(line, options.group_rank, options.global_ranks_in_group or range(ranks))

    dist.Backend.register_backend(_BACKEND, create, extended_api=True, devices=["cpu"])
    dist.init_process_group(_BACKEND, store=dist.HashStore(), rank=rank, world_size=ranks)
    announce_collectives(_RelayedGroup.announced.append, all_gather_object=_all_gather_object)
    line.send("started")
    result = answer(*(torch.tensor(x) if isinstance(x, np.ndarray) else x for x in arguments))
    line.send({"verb": "returned", "result": result.numpy(force=True) if torch.is_tensor(result) else result})


class _Work(dist.Work):
    """An operation that is over once `finish` has run."""

    def __init__(self, finish: Callable[[], object] = lambda: None) -> None:
        super().__init__()
        self._finish = functools.cache(finish)

    def wait(self, timeout: object = None) -> bool:
        self._finish()
        return True

    def is_completed(self) -> bool:
        return self.wait()


class _RelayedGroup(FileGroup):
    """Each collective of a FileGroup is one `alltoall`. `members` are the group's ranks in the world."""

    announced: ClassVar[list[str]] = []  # the collective that the answer is in, as it wrote it
    _posted: ClassVar[Iterator[int]] = itertools.count()

    def __init__(self, line: RefereeLine, rank: int, members: Sequence[int]) -> None:
        super().__init__(Path(), rank, len(members))
        self._line, self._members = line, members

    def exchange(self, parts: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Give each member its part, and return the part from each."""
        call = self.announced.pop() if self.announced else "all_to_all"
        received = self._ask(verb="collective", call=call, parts=dict(zip(self._members, parts, strict=True)))
        return [received[member] for member in self._members]

    def alltoall(self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], options: Any = None) -> Any:
        if len(outputs) != len(self._members) or len(inputs) != len(self._members):
            raise ValueError(f"the list needs one tensor for each of the {len(self._members)} ranks")
        for tensor, data in zip(outputs, self.exchange([*map(_bytes_of, inputs)]), strict=True):
            _fill(tensor, data)
        return _Work()

    def send(self, tensors: Sequence[Tensor], destination: int, tag: int | str) -> Any:
        peer = self._members[destination]
        awaited = self._post(verb="send", peer=peer, tag=str(tag), parts={peer: _bytes_of(tensors[0])})
        return _Work(lambda: self._ask(verb="wait", awaited=awaited))

    def recv(self, tensors: Sequence[Tensor], source: int, tag: int | str) -> Any:
        awaited = self._post(verb="recv", peer=self._members[source], tag=str(tag))
        return _Work(lambda: _fill(tensors[0], self._ask(verb="wait", awaited=awaited)))

    def _post(self, **action: Any) -> int:
        self._line.send(action)
        return next(self._posted)

    def _ask(self, **action: Any) -> Any:
        self._line.send(action | {"sites": [site.model_dump() for site in answer_sites(traceback.extract_stack())]})
        return self._line.receive()


def _all_gather_object(object_list: list[Any], obj: object, group: Any = None) -> None:
    """Gather objects in one collective. torch's own version makes two, for the sizes and for the bytes."""
    group = group or dist.group.WORLD
    _RelayedGroup.announced.append("all_gather_object")
    object_list[:] = map(pickle.loads, group.exchange([np.frombuffer(pickle.dumps(obj), np.uint8)] * group.size()))


def _bytes_of(tensor: Tensor) -> np.ndarray:
    data: np.ndarray = tensor.detach().flatten().contiguous().view(torch.uint8).numpy()
    return data


def _fill(tensor: Tensor, data: np.ndarray) -> None:
    if data.size != tensor.nbytes:
        raise RuntimeError(f"another rank sent {data.size} bytes to a tensor of {tensor.nbytes} bytes")
    if data.size:
        tensor.detach().copy_(torch.from_numpy(data).view(tensor.dtype).view(tensor.shape))
