"""What the mean block of a launch asks of the card: its machine code, with each instruction's cost and count."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from math import ceil

import numpy as np

from autograder.devices.simulator.counting import CACHE_LINE_BYTES
from autograder.devices.simulator.values import Value
from autograder.plan import Launch
from autograder.time_model import rates
from autograder.time_model.accesses import ACCESSES, Accesses
from autograder.time_model.caches import Residence, Traffic, global_traffic
from autograder.time_model.costs import plain_costs
from autograder.time_model.machine_code import MachineCode
from autograder.time_model.matching import match, ptx_of
from autograder.time_model.resources import RESERVED_SHARED, Usage
from autograder.time_model.tracing import Trace
from autograder.time_model.units import NOTHING


class BlockWork:
    """What the mean block of a launch does."""

    def __init__(self, launch: Launch, trace: Trace, code: MachineCode, usage: Usage, warm: Collection[str]) -> None:
        self.launch, self.trace, self.usage, self.ptx = launch, trace, usage, ptx_of(launch.kernel)
        self.kernel, self.residence = match(code, self.ptx, trace.visits), _residence(usage)
        shares = trace.sample.blocks / usage.blocks
        self.runs = {stretch: float((stretch.runs.sum(axis=1) * shares).sum()) for stretch in self.kernel.stretches()}
        accessing = defaultdict[int, float](float)
        for stretch, runs in self.runs.items():
            for operation in stretch.operations:
                if operation.name in ACCESSES and not operation.text.startswith("@!PT"):
                    accessing[operation.ptx_line] += runs + 1e-12
        traffic = global_traffic(trace, self.ptx, self.residence, warm)
        accesses = Accesses(trace, self.ptx, traffic, accessing, self.residence, self._local_distance(traffic))
        self.costs = {
            stretch: list(map(accesses.added_to, plain_costs(stretch.operations), stretch.operations))
            for stretch in self.runs
        }
        self.demands = {
            stretch: np.sum([NOTHING, *(cost.demand for cost in costs)], axis=0)
            for stretch, costs in self.costs.items()
        }
        self.demand: Value = sum((self.demands[stretch] * runs for stretch, runs in self.runs.items()), NOTHING)
        executed = defaultdict[tuple[str, int], float](float)
        for stretch, runs in self.runs.items():
            for operation in stretch.operations:
                executed[operation.opcode, operation.ptx_line] += runs
        self.instructions = sum(executed.values())
        self.shared_requests = sum(executed[key] for key in accesses.conflicts)
        self.conflicts = sum(executed[key] * conflicts for key, conflicts in accesses.conflicts.items())
        self.has_products = any(opcode.partition(".")[0].endswith("MMA") for opcode, _ in executed)

    def _local_distance(self, traffic: Sequence[Traffic]) -> float:
        """Return the bytes of a block's local memory, and of the global memory that it moves in a pass over that."""
        nbytes = self.usage.local_bytes * self.usage.threads
        stores = sum(runs for stretch, runs in self.runs.items() for each in stretch.operations if each.name == "STL")
        moved = sum(
            each.weight * (each.evicted if self.ptx.writes_global(each.event.ptx_line) else each.fetched)
            for each in traffic
        )
        return nbytes + moved * min(nbytes / max(stores * CACHE_LINE_BYTES, 1), 1)


def _residence(usage: Usage) -> Residence:
    fitting = max(usage.occupancy.blocks, 1) if usage.occupancy else 1
    needed = fitting * (usage.shared_bytes + RESERVED_SHARED)
    carved = next((size for size in rates.CARVE_OUTS if size >= needed), rates.CARVE_OUTS[-1])
    together = min(fitting, ceil(usage.blocks / usage.sm_count))
    return Residence(usage.blocks, together, min(usage.blocks, fitting * usage.sm_count), rates.L1_BYTES - carved)
