"""What each machine instruction asks of the card, and how long its result takes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache

from autograder.devices.simulator.values import Value
from autograder.time_model import rates
from autograder.time_model.machine_code import Operation
from autograder.time_model.units import NOTHING, SCHEDULERS, demand


class Role(Enum):
    PLAIN = auto()
    ON_CHIP = auto()  # it passes through the L1 or shared memory
    GLOBAL_LOAD = auto()
    COPY = auto()  # cp.async
    BULK_COPY = auto()
    PRODUCT = auto()  # wgmma
    BARRIER = auto()
    COMMIT = auto()
    COPY_WAIT = auto()
    PHASE_WAIT = auto()
    PRODUCT_WAIT = auto()


COPIES = (Role.COPY, Role.BULK_COPY)


@dataclass(frozen=True)
class Cost:
    demand: Value
    role: Role = Role.PLAIN
    latency: float = rates.SHARED_LATENCY  # until its scoreboard is free
    delay: float = 0  # for which it holds its warp, beyond its stall count
    service: float = 0  # for which it holds the unit of its role
    nbytes: float = 0  # that it brings from the L2
    lines: float = 0  # the cache lines that they lie in
    from_dram: float = 0  # the chance that it waits for DRAM
    is_fence: bool = False  # its delay is a wait for the L2


# Instructions that are not named here run on the integer pipe, or the uniform one if their names start with U.
_PIPES = {
    "FFMA FADD FMUL FSWZADD": demand(FMA=rates.throughput("FADD")),
    "IMAD IDP VIADD HADD2 HMUL2 HFMA2": demand(FMA=rates.throughput("FADD"), MULTIPLIER=rates.throughput("IMAD")),
    "IMAD.WIDE IMAD.HI": demand(FMA=rates.throughput("IMAD"), MULTIPLIER=rates.throughput("IMAD.HI")),
    "HFMA2.MMA": demand(TENSOR=rates.throughput("IMAD")),
    "MUFU I2F F2I F2F FRND POPC FLO BREV FCHK": demand(SPECIAL=rates.throughput("MUFU")),
    "DFMA DADD DMUL DSETP": demand(FP64=rates.throughput("DFMA") / 2),
    "HMMA IMMA BMMA DMMA QMMA OMMA": demand(TENSOR=rates.MMA),
    "HMMA.1688 IMMA.16816 IMMA.8816": demand(TENSOR=rates.HALF_MMA),
    "SHFL MOVM": demand(SHARED=rates.throughput("SHFL")),
    "REDUX MATCH": demand(ALU=rates.throughput("REDUX")),
    "BRA BRX BSSY BSYNC BREAK CALL RET EXIT NOP WARPSYNC BAR DEPBAR LDGDEPBAR WARPGROUP SYNCS S2R S2UR R2UR": NOTHING,
    "LD LDG LDS LDSM LDL LDC LDGSTS ST STG STS STSM STL ATOM ATOMG ATOMS RED REDG HGMMA IGMMA QGMMA": NOTHING,
}
_DEMANDS = {name: asked for names, asked in _PIPES.items() for name in names.split()}
_INTEGER = demand(ALU=rates.throughput("LOP3"))
_LATENCIES = {
    **dict.fromkeys(("MUFU", "I2F", "F2I", "F2F", "FRND", "POPC", "FLO", "BREV"), rates.latency("MUFU")),
    "SHFL": rates.latency("SHFL"),
    "REDUX": rates.latency("REDUX"),
    "LDC": rates.CONSTANT_LATENCY,
}
_ROLES = {
    "SHFL": Role.ON_CHIP, "LDGDEPBAR": Role.COMMIT, "DEPBAR.LE": Role.COPY_WAIT, "SYNCS.PHASECHK": Role.PHASE_WAIT,
    "WARPGROUP.DEPBAR": Role.PRODUCT_WAIT,
}  # fmt: skip
_SOURCE = re.compile(r"(?<!U)R(\d+)(\.reuse)?")
_QUEUED_OPERANDS = 1  # that may wait at a bank without holding up the scheduler
_A_TILE_CYCLES, _B_COLUMN_CYCLES = 16, 0.25  # of shared memory for a wgmma: 32 bytes for each row of either


def plain_costs(operations: Sequence[Operation]) -> list[Cost]:
    """Return the costs of a basic block's instructions, apart from their accesses to memory."""
    costs, banks = [], _RegisterBanks()
    for operation in operations:
        cycles = banks.cycles(operation)
        is_named = operation.name == "BAR" and "," in operation.text  # so only some warps meet there
        costs.append(_plain(operation.opcode, cycles, is_named, operation.text.partition(",")[2].startswith(" gdesc")))
    return costs


class _RegisterBanks:
    """The even registers are one bank and the odd ones another, and each gives one operand a cycle: see "pipe FFMA"."""

    def __init__(self) -> None:
        self._held: dict[tuple[int, int], int] = {}  # for reuse, by operand and bank
        self._queues = [0, 0]

    def cycles(self, operation: Operation) -> int:
        """Return the cycles for which the next instruction holds its scheduler."""
        read = set[int]()
        for slot, text in enumerate(operation.text.split(",")[1:]):
            if found := _SOURCE.search(text):
                number = int(found[1])
                if self._held.pop((slot, number % 2), None) != number:
                    read.add(number)
                if found[2]:
                    self._held[slot, number % 2] = number
        for number in read:
            self._queues[number % 2] += 1
        cycles = max(max(self._queues) - _QUEUED_OPERANDS, 1)
        self._queues = [max(length - cycles, 0) for length in self._queues]
        return cycles


@lru_cache(maxsize=4096)
def _plain(opcode: str, operand_cycles: int, is_named: bool, has_shared_a: bool) -> Cost:
    name, family = opcode.partition(".")[0], ".".join(opcode.split(".")[:2])
    asked = _DEMANDS.get(family, _DEMANDS.get(name, NOTHING if name.startswith("U") else _INTEGER))
    if "TF32" in opcode and family == "HMMA.1688":
        asked = _DEMANDS[name]
    cost = Cost(asked + demand(ISSUE=operand_cycles / SCHEDULERS), _ROLES.get(family, _ROLES.get(name, Role.PLAIN)))
    if name.endswith("GMMA"):
        columns = int(opcode.split("x")[1])
        shared = _B_COLUMN_CYCLES * columns + _A_TILE_CYCLES * has_shared_a
        cycles = max(rates.WGMMA_COLUMN * columns, rates.WGMMA_LEAST, shared)
        asked = cost.demand + demand(TENSOR=cycles, SHARED=shared) / SCHEDULERS
        return Cost(asked, Role.PRODUCT, rates.WGMMA_LATENCY + _A_TILE_CYCLES * has_shared_a, service=cycles)
    if name == "BAR":
        return replace(cost, role=Role.PLAIN if is_named else Role.BARRIER, delay=rates.BARRIER / 2)
    if name == "MEMBAR" and "CTA" not in opcode:
        return replace(cost, delay=rates.FENCE_LATENCY, is_fence=True)
    return replace(
        cost, latency=_LATENCIES.get(name, cost.latency), service=rates.throughput("SHFL") * (name == "SHFL")
    )
