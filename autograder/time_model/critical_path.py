"""How long a block takes with an SM to itself: one warp's way through the machine code, with its waits.

The schedule is ptxas's own: each instruction's stall count and scoreboards. The block's other warps count at each
barrier, and wherever they all wait together, by what they have asked of the SM since the last such place.
"""

from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import ceil, log2

import numpy as np

from autograder.devices.simulator.values import Value
from autograder.time_model import rates
from autograder.time_model.costs import COPIES, Cost, Role
from autograder.time_model.machine_code import NO_SCOREBOARD, Operation
from autograder.time_model.matching import Loop, Stretch
from autograder.time_model.units import NOTHING, ON_SM, SCHEDULERS, Overlap, Unit, contended, on_schedulers, pressure

# The turns of a loop that are walked to fill its pipeline, and those that then stand for the rest.
_PLAIN_TURNS, _PIPELINED_TURNS = (1, 2), (4, 6)
_NOTHING = np.array([NOTHING, NOTHING])
_ACCESSES = (Role.ON_CHIP, Role.GLOBAL_LOAD, *COPIES)
_WAITS = (Role.COPY_WAIT, Role.PHASE_WAIT, Role.PRODUCT_WAIT)
_NUMBERS = [[number for number in range(6) if mask >> number & 1] for mask in range(64)]  # of the scoreboards in a mask


@dataclass
class Path:
    cycles: dict[Stretch, float]  # of one run
    blame: dict[int, float]  # the cycles for which a mean block waits for each line of PTX
    stages: int  # of the ring that its bulk copies fill, or 0


@dataclass
class _Steps:
    """A stretch, as only those instructions that wait or are waited for."""

    items: list[tuple[int, float, Operation, Cost]]  # each with its position, and the stall counts since the last
    rest: float  # the stall counts after them
    sums: Value  # the demands before each position: of this warp, and of the block
    warps: float  # that run it together
    chance: float  # that a turn of its loop runs it
    team: float  # those of them that move in step with this one
    cycles: float = 0
    runs: float = 0
    credit: float = 1  # it is walked in those turns in which its chances have added up to one


@dataclass
class _Result:
    """What a warp can wait for."""

    ready: float = 0
    line: int = 0
    is_far: bool = False


@dataclass
class _Queue:
    """Asynchronous work in groups, which are waited for in order."""

    latest: _Result = field(default_factory=_Result)
    groups: deque[_Result] = field(default_factory=deque)

    def all_but(self, pending: int) -> _Result:
        done = [self.groups.popleft() for _ in range(len(self.groups) - pending)]
        return done[-1] if done else _Result()


def critical_path(
    kernel: Loop, costs: Mapping[Stretch, list[Cost]], blocks: Value, shared_bytes: int, dram_delay: float
) -> Path:
    """`blocks` says how many of the grid's each row of the counts stands for. Other traffic adds `dram_delay`."""
    walker = _Walker(costs, blocks / blocks.sum(), shared_bytes, dram_delay)
    for part in kernel.body:
        walker.walk(part, kernel, 1)
    walker.settle()
    cycles = {stretch: steps.cycles / max(steps.runs, 1e-300) for stretch, steps in walker.steps.items()}
    return Path(cycles, walker.blame, walker.stages)


class _Walker:
    def __init__(
        self, costs: Mapping[Stretch, list[Cost]], shares: Value, shared_bytes: int, dram_delay: float
    ) -> None:
        self._costs, self._shares, self._shared_bytes, self._dram_delay = costs, shares, shared_bytes, dram_delay
        self.steps: dict[Stretch, _Steps] = {}
        self._known_roles: dict[Loop, set[Role]] = {}
        self.blame = defaultdict[int, float](float)
        self.stages = 0
        self._now = self._settled = 0.0
        self._asked = _NOTHING  # the demands since `_settled`: of this warp, and of the block
        self._latest: tuple[_Steps, float] | None = None  # the stretch that is being walked, and its weight
        self._scoreboards = [_Result() for _ in range(NO_SCOREBOARD)]
        self._free = dict.fromkeys(Role, 0.0)  # when the unit behind each kind of instruction will be
        self._copies, self._products = _Queue(), _Queue()
        self._bulk: deque[tuple[_Result, float]] = deque()  # in flight, each with its bytes
        self._lines = 0.0  # that loads have asked for since the warp last waited for one
        self._turn_bytes = 0.0  # that one turn of the present loop copies in bulk

    def walk(self, part: Stretch | Loop, around: Loop, weight: float) -> None:
        """`weight` is how many turns of the loop around it this walk stands for."""
        if isinstance(part, Loop):
            self._loop(part, weight * self._mean(part.entries) / self._mean(around.turns))
            return
        steps = self.steps.get(part) or self._prepare(part, around)
        if steps.credit > 0.5:
            self._stretch(steps, weight)
            steps.credit -= 1
        steps.credit += steps.chance

    def settle(self) -> None:
        """Let the block's other warps catch up."""
        if self._latest and self._asked is not _NOTHING:
            elapsed = self._now - self._settled
            extra = contended(elapsed, pressure(self._asked[0]), pressure(self._asked[1]), Overlap()) - elapsed
            self._now += extra
            self._latest[0].cycles += extra * self._latest[1]
        self._settled, self._asked = self._now, _NOTHING

    def _mean(self, counts: Value) -> float:
        """Return the count of a mean block's busiest warp. Blocks that stand for none keep it above zero."""
        return float(counts.max(axis=1) @ (self._shares + 1e-9))

    def _roles(self, loop: Loop) -> set[Role]:
        if loop not in self._known_roles:
            own = (part for part in loop.body if isinstance(part, Stretch))
            self._known_roles[loop] = {cost.role for part in own for cost in self._costs[part]}
        return self._known_roles[loop]

    def _loop(self, loop: Loop, weight: float) -> None:
        turns, roles = max(self._mean(loop.turns) / max(self._mean(loop.entries), 1e-12), 1), self._roles(loop)
        own = [self.steps.get(part) or self._prepare(part, loop) for part in loop.body if isinstance(part, Stretch)]
        is_plain = not roles.intersection(COPIES) and all(steps.chance > 0.9 for steps in own)
        first, typical = _PLAIN_TURNS if is_plain else _PIPELINED_TURNS
        walked = min(round(turns), first + typical)
        first, outer_bytes = min(first, walked - 1), self._turn_bytes
        if nbytes := self._bulk_bytes(loop):  # an unrolled turn fills several stages, and arrives once for each
            self._turn_bytes = nbytes
            self.stages = max(self.stages, int(self._shared_bytes * self._arrivals(loop) // self._turn_bytes))
        times = (turns - first) / (walked - first)  # that each typical turn counts
        if walked > 1 and Role.BARRIER not in roles:
            self.settle()
        for _ in range(first):
            self._turn(loop, weight)
        before = self._now, self._settled, self._asked
        for _ in range(walked - first):
            self._turn(loop, weight * times)
        skipped = (self._now - before[0]) * (times - 1)
        if self._settled == before[1]:
            self._asked = before[2] + (self._asked - before[2]) * times
        else:
            self._settled += skipped
        self._skip(before[0], skipped)
        self._turn_bytes = outer_bytes
        if walked > 1 and own:
            self._latest = max(own, key=lambda steps: steps.chance), weight
            self.settle()

    def _turn(self, loop: Loop, weight: float) -> None:
        for part in loop.body:
            self.walk(part, loop, weight)

    def _skip(self, since: float, cycles: float) -> None:
        """Move the clock on, and with it all that was started in the turns that stand for the skipped ones."""
        queues = (self._copies, self._products)
        results = [
            *self._scoreboards,
            *(x for each in queues for x in (each.latest, *each.groups)),
            *(x for x, _ in self._bulk),
        ]
        for result in {id(each): each for each in results}.values():
            result.ready += cycles * (result.ready > since)
        self._free = {role: time + cycles for role, time in self._free.items()}
        self._now += cycles

    def _bulk_bytes(self, loop: Loop) -> float:
        return sum(
            cost.nbytes * float(part.runs.sum(axis=1) @ self._shares) / self._mean(loop.turns)
            for part in loop.body
            if isinstance(part, Stretch)
            for cost in self._costs[part]
            if cost.role is Role.BULK_COPY
        )

    def _arrivals(self, loop: Loop) -> int:
        own = (part for part in loop.body if isinstance(part, Stretch))
        return max(sum(each.opcode.startswith("SYNCS.ARRIVE") for part in own for each in part.operations), 1)

    def _prepare(self, stretch: Stretch, around: Loop) -> _Steps:
        costs, items, stalls = self._costs[stretch], [], 0.0
        is_loop = around.entries is not around.turns
        fetch = next((cycles for least, cycles in rates.FETCHES if is_loop and around.size > least), 1)
        for position, (operation, cost) in enumerate(zip(stretch.operations, costs, strict=True)):
            if operation.waits or operation.sets != NO_SCOREBOARD or cost.role is not Role.PLAIN:
                items.append((position, stalls, operation, cost))
                stalls = 0
            stalls += max(operation.stall, fetch) + cost.delay + rates.BRANCH * (operation.name == "BRA")
        runs = self._mean(stretch.runs)
        warps, chance = (
            float(stretch.runs.sum(axis=1) @ (self._shares + 1e-9)) / runs,
            min(runs / self._mean(around.turns), 1),
        )
        is_in_step = not is_loop or Role.BARRIER in self._roles(around)
        demands = np.array([NOTHING, *(cost.demand for cost in costs)]) * ON_SM
        if is_in_step:  # the units behind these work on across barriers, so `_start` follows them
            demands[:, Unit.PORT_IN] = 0
            demands[1:][[cost.role is Role.PRODUCT for cost in costs]] = 0
        sums = demands.cumsum(axis=0)
        both = np.stack([on_schedulers(sums, 1), on_schedulers(sums * warps, warps)], axis=1)
        self.steps[stretch] = _Steps(items, stalls, both, warps, chance, warps if is_in_step else 1)
        return self.steps[stretch]

    def _stretch(self, steps: _Steps, weight: float) -> None:
        self._latest, counted, began, before = (steps, weight), 0, self._now, steps.cycles
        for position, stalls, operation, cost in steps.items:
            self._now += stalls
            result = self._awaited(operation, cost) if operation.waits or cost.role in _WAITS else None
            must_wait = result is not None and result.ready > self._now
            if cost.role is Role.BARRIER or (result and must_wait and result.is_far and steps.team > 1):
                self._asked, counted = self._asked + (steps.sums[position] - steps.sums[counted]), position
                self.settle()
                self._now += rates.BARRIER_WARP * steps.warps * (cost.role is Role.BARRIER)
            if result and result.ready > self._now:
                self.blame[result.line] += (result.ready - self._now) * weight
                self._now = result.ready
                if result.is_far and steps.team > 1:
                    self._settled = self._now
            if result and result.is_far:
                self._lines = 0
            if cost.role is not Role.PLAIN or operation.sets != NO_SCOREBOARD:
                self._start(operation, cost, steps)
        self._now += steps.rest
        self._asked = self._asked + (steps.sums[-1] - steps.sums[counted])
        steps.cycles, steps.runs = before + (self._now - began) * weight, steps.runs + weight

    def _awaited(self, operation: Operation, cost: Cost) -> _Result | None:
        """Return the last to come of the results that an instruction waits for."""
        results = [self._scoreboards[number] for number in _NUMBERS[operation.waits]]
        if cost.role in (Role.COPY_WAIT, Role.PRODUCT_WAIT):
            queue = self._copies if cost.role is Role.COPY_WAIT else self._products
            results.append(queue.all_but(int(operation.text.split(",")[1], 16)))
        elif cost.role is Role.PHASE_WAIT:
            # The code does not say which copy a barrier counts. As many turns stay in flight as there is room for.
            turns = self._shared_bytes // self._turn_bytes if self._turn_bytes else 1
            while sum(nbytes for _, nbytes in self._bulk) > max(turns - 1, 0) * self._turn_bytes + 1e-6:
                results.append(self._bulk.popleft()[0])
        return max(results, key=lambda result: result.ready, default=None)

    def _start(self, operation: Operation, cost: Cost, steps: _Steps) -> None:
        role, free, line = cost.role, self._free, operation.ptx_line
        result = _Result(self._now + cost.latency, line)
        if role is Role.PRODUCT:
            others = cost.service * (ceil(steps.team / SCHEDULERS - 1e-6) - 1)  # of the block's other warpgroups
            free[role] = max(free[role], self._now) + cost.service + others
            self._products.latest = _Result(free[role] + max(cost.latency - others, 0), line, is_far=True)
            if "gsb0" in operation.text:
                self._products.groups.append(self._products.latest)
        elif role is Role.COMMIT:
            self._copies.groups.append(result := self._copies.latest)
        elif role in _ACCESSES:
            free[Role.ON_CHIP] = max(free[Role.ON_CHIP], self._now) + cost.service
            result.ready = free[Role.ON_CHIP] + cost.latency
            if role is not Role.ON_CHIP:
                self._fetch(result, cost, steps)
            if role is Role.COPY:
                self._copies.latest = result if result.ready > self._copies.latest.ready else self._copies.latest
            elif role is Role.BULK_COPY:
                self._bulk.append((result, cost.nbytes * steps.warps))
            if role in COPIES:
                return
        if operation.sets != NO_SCOREBOARD and result.ready >= self._scoreboards[operation.sets].ready:
            self._scoreboards[operation.sets] = result

    def _fetch(self, result: _Result, cost: Cost, steps: _Steps) -> None:
        """Add the time that a load takes through the SM's port, and by which the slowest of many lines is late."""
        port = max(self._free[Role.GLOBAL_LOAD], self._now) + cost.nbytes * steps.team * rates.PORT_READ
        self._free[Role.GLOBAL_LOAD], self._lines = port, self._lines + cost.lines * steps.team
        spread = rates.L2_SPREAD + cost.from_dram * (rates.DRAM_SPREAD - rates.L2_SPREAD)
        slowest = result.ready + spread * log2(max(self._lines, 1))
        result.ready = max(slowest, port + cost.latency) + cost.from_dram * self._dram_delay
        result.is_far = True
