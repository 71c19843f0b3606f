"""The backend that a check's ranks use, beside gloo."""

import os

import psutil
import pytest
import torch
import torch.distributed as dist

from autograder.findings import AnswerError
from autograder.planner.ranks import on_ranks

RANKS = 3


def every_operation():
    rank, results = dist.get_rank(), {}

    def own(dtype=torch.float32):
        return (torch.arange(6).reshape(RANKS, 2) * (rank + 2) - 4 * rank).to(dtype)

    def blanks():
        return [torch.zeros(RANKS, 2) for _ in range(RANKS)]

    for name in ("SUM", "PRODUCT", "MIN", "MAX", "BXOR"):
        dist.all_reduce(results.setdefault(name, own(torch.int64)), getattr(dist.ReduceOp, name))
    dist.all_reduce(results.setdefault("bfloat16", own(torch.bfloat16)), async_op=True).wait()
    dist.all_reduce(results.setdefault("scalar", torch.tensor(rank + 0.5)))
    dist.all_reduce(results.setdefault("transposed", own().T))
    dist.broadcast(results.setdefault("broadcast", own()), 1)
    dist.reduce(reduced := own(), 2)
    results["reduce"] = reduced * (rank == 2)
    dist.all_gather(results.setdefault("all_gather", blanks()), own())
    dist.all_gather_into_tensor(results.setdefault("into_tensor", torch.zeros(RANKS * RANKS, 2)), own())
    dist.gather(own(), results.setdefault("gather", blanks()) if rank == 1 else None, 1)
    parts = [own() + n for n in range(RANKS)]
    dist.scatter(results.setdefault("scatter", own()), parts if rank == 2 else None, 2)
    dist.reduce_scatter(results.setdefault("reduce_scatter", own()), parts)
    dist.reduce_scatter_tensor(results.setdefault("scatter_tensor", torch.zeros(1, 2)), own())
    dist.all_to_all_single(results.setdefault("all_to_all", torch.zeros(RANKS, 2)), own())
    dist.barrier()
    receiving = dist.irecv(results.setdefault("ring", own()), (rank - 1) % RANKS)
    dist.send(own(), (rank + 1) % RANKS)
    receiving.wait()
    both = [
        dist.P2POp(dist.isend, own(), (rank - 1) % RANKS),
        dist.P2POp(dist.irecv, back := own(), (rank + 1) % RANKS),
    ]
    for work in dist.batch_isend_irecv(both):
        work.wait()
    results["back"] = back
    pair = dist.new_group([0, 2])
    dist.all_reduce(results.setdefault("pair", own()), group=pair)
    dist.all_gather_object(objects := [None] * RANKS, f"rank {rank}")
    return {name: torch.stack([*x] if isinstance(x, list) else [x]).tolist() for name, x in results.items()}, objects


def test_every_operation_gives_what_gloo_gives():
    assert on_ranks(every_operation, RANKS) == on_ranks(every_operation, RANKS, backend="gloo")


def test_ranks_open_no_port():
    assert (
        on_ranks(lambda: len(psutil.Process(os.getpid()).net_connections("inet")), 2)
        == [
            len(psutil.Process().net_connections("inet"))  # a fork holds what this process does
        ]
        * 2
    )


def test_a_message_of_the_wrong_size_is_named():
    with pytest.raises(AnswerError, match="rank 0 sent 8 bytes to a tensor of 12"):
        on_ranks(lambda: dist.recv(torch.ones(3), 0) if dist.get_rank() else dist.send(torch.ones(2), 1), 2)
