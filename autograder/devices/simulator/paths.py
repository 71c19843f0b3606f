"""The groups of lanes that are ready to run or are blocked, and the choice of the one to run next.

The earliest basic block runs first, so that lanes which have parted join again. A group that is blocked is passed
over. Groups are split, and warps pulled apart, only when nothing else can run.
"""

from dataclasses import dataclass, replace
from itertools import combinations

from autograder.devices.simulator.lanes import Lanes, first_lane
from autograder.devices.simulator.machine import Cost, Machine
from autograder.devices.simulator.program import BasicBlock
from autograder.devices.simulator.values import WARP, Value, blend
from autograder.devices.simulator.waiting import StalledError, deadlock
from autograder.findings import AnswerError, fault

_BLEND: Cost = (4_000, 5)
_LOOK: Cost = (10_000, 0)
_MOST_FAILURES = 2_000  # of one wait with nothing changed but its thread's registers
_IDLE_ROUNDS = 3  # of polling with nothing changed: a copy that was in flight has shown by then

_Choice = tuple[int, Lanes]


@dataclass
class Path:
    """Lanes that went the same way, with registers of their own."""

    lanes: Lanes
    registers: list[Value]
    spins_at: int | None = None  # the last rank of a polling loop whose latest turn changed nothing
    ready: tuple[int, Lanes | None] = (-1, None)  # the machine's progress when its wait was last asked, and the answer


@dataclass
class _Failures:
    """How often a wait has returned false since the machine last made progress."""

    progress: int
    count: int = 0
    registers: list[bytes] | None = None


class Paths:
    def __init__(self, blocks: tuple[BasicBlock, ...], machine: Machine) -> None:
        self._blocks, self._machine = blocks, machine
        self._paths: dict[int, Path] = {}  # by the rank of their next basic block
        self._paired: set[int] = set()  # ranks of paths at a __syncwarp that another branch has met
        self._failures: dict[int, _Failures] = {}
        self._held: dict[int, Path] = {}  # one cluster's paths, which run again only when no other can
        self._idle: tuple[object, int] = (None, 0)  # the paths' state, and for how many rounds it has lasted

    def __bool__(self) -> bool:
        return bool(self._paths or self._held)

    def hold_back(self, rank: int) -> int:
        """Set aside the first cluster of the lanes that are about to run this basic block, and choose again."""
        machine, batch = self._machine, self._machine.batch
        cluster = batch.row // batch.cluster_size == machine.lanes.first[0] // batch.cluster_size
        self.add(rank, Path(machine.lanes, machine.registers))
        for each, path in list(self._paths.items()):
            if held := path.lanes.where(cluster):
                self._held[each] = Path(held, path.registers.copy())
                del self._paths[each]
                if rest := path.lanes.where(~cluster):
                    self._paths[each] = Path(rest, path.registers, path.spins_at)
        return self.take(-1)

    def add(self, rank: int, path: Path) -> None:
        if earlier := self._paths.get(rank):
            machine = self._machine
            for index in self._blocks[rank].live:
                if path.registers[index] is not earlier.registers[index]:
                    earlier.registers[index] = blend(path.lanes.on, path.registers[index], earlier.registers[index])
                    machine.charge(_BLEND, earlier.registers[index].size)
            # `alive` is likely to be the same in every block, which keeps later masks and checks small.
            everyone = path.lanes.size + earlier.lanes.size == machine.alive.size
            lanes = machine.alive if everyone else Lanes(machine.batch, path.lanes.on | earlier.lanes.on)
            path = Path(lanes, earlier.registers)
        self._paths[rank] = path

    def take(self, finished: int) -> int:
        """Set the machine up for the next basic block, and return its rank. Raises AnswerError if none can run."""
        for path in self._paths.values():
            if path.spins_at is not None and path.spins_at < finished:  # later code may have released its lock
                path.spins_at = None
        choice = (
            self._runnable(keeps_warps=True)
            or self._failing(limit=1)
            or self._runnable(keeps_warps=False)
            or self._released()
            or self._spinning()
            or self._failing(limit=_MOST_FAILURES)
        )
        if not choice:
            raise self._divergent_barrier() or self._deadlock()
        (rank, lanes), machine = choice, self._machine
        if self._blocks[rank].is_warp_barrier and rank not in self._paired:
            self._paired |= self._at_warp_barriers() - self._blocks[rank].warp_barriers
        path = self._paths.pop(rank)
        if lanes is path.lanes:
            self._paired.discard(rank)
        else:
            self._paths[rank] = Path(Lanes(machine.batch, path.lanes.on & ~lanes.on), path.registers.copy())
        machine.lanes, machine.registers = lanes, path.registers
        return rank

    def _runnable(self, keeps_warps: bool) -> _Choice | None:
        """Return the first path that can run whole, or else the first of which a part can."""
        holding = {rank: path for rank, path in self._paths.items() if self._holds_warp(rank, path)}
        part = None
        for rank in sorted(self._paths):
            block, lanes = self._blocks[rank], self._ready(rank)
            for other, path in holding.items():
                if lanes and other != rank and (block.converges or (keeps_warps and other < rank)):
                    self._machine.charge(_LOOK, 0)
                    if (held := (path.lanes.ballots != 0) & (lanes.ballots != 0)).any():
                        lanes = lanes.where(~held.repeat(WARP, axis=1))
            if lanes and not (block.is_warp_barrier and self._awaits_other_branch(rank)):
                if lanes is self._paths[rank].lanes:
                    return rank, lanes
                part = part or (rank, lanes)
        return part

    def _holds_warp(self, rank: int, path: Path) -> bool:
        wait = self._blocks[rank].wait
        return path.spins_at is not None or (wait is not None and wait.holds_warp)

    def _ready(self, rank: int) -> Lanes | None:
        path, wait, machine = self._paths[rank], self._blocks[rank].wait, self._machine
        if path.spins_at is not None:
            return None
        if wait is None:
            return path.lanes
        if path.ready[0] != machine.progress:
            machine.lanes, machine.registers = path.lanes, path.registers
            machine.charge(_LOOK, 0)
            path.ready = machine.progress, path.lanes.where(wait.ready(machine))
        return path.ready[1]

    def _at_warp_barriers(self) -> set[int]:
        return {rank for rank in self._paths if self._blocks[rank].is_warp_barrier} - self._paired

    def _awaits_other_branch(self, rank: int) -> bool:
        """Return whether another branch of this warp has yet to reach the __syncwarp that pairs with this one."""
        if rank in self._paired:
            return False
        ahead, warps = self._blocks[rank].warp_barriers, self._paths[rank].lanes.ballots != 0
        return any(
            self._blocks[other].wait is None
            and self._paths[other].spins_at is None
            and self._blocks[other].warp_barriers - ahead
            and (warps & (self._paths[other].lanes.ballots != 0)).any()
            for other in self._paths.keys() - self._at_warp_barriers()
        )

    def _released(self) -> _Choice | None:
        held, self._held = self._held, {}
        for rank, path in held.items():
            self.add(rank, path)
        return (self._runnable(keeps_warps=True) or self._runnable(keeps_warps=False)) if held else None

    def _spinning(self) -> _Choice | None:
        """Wake every polling loop, and return the first. Raises StalledError if that has stopped changing anything."""
        machine = self._machine
        spinning = {rank: path for rank, path in sorted(self._paths.items()) if path.spins_at is not None}
        if not spinning:
            return None
        state = [(rank, self._state(rank)) for rank in sorted(self._paths)] if machine.is_idle else None
        self._idle = state, self._idle[1] + 1 if state and state == self._idle[0] else 0
        loops = [(path.lanes.first, self._blocks[path.spins_at or 0]) for path in spinning.values()]
        waits = [(lane, latch.loop_line or 0) for lane, latch in loops if latch.waits]
        if waits and self._idle[1] >= _IDLE_ROUNDS:
            lane, line = min(waits)
            raise StalledError(machine.site(line, lane, "waits in this loop"))
        machine.is_idle = True
        for path in spinning.values():
            path.spins_at = None
        return self._runnable(keeps_warps=True) or self._runnable(keeps_warps=False)

    def _state(self, rank: int) -> list[bytes]:
        path = self._paths[rank]
        return [path.lanes.on.tobytes(), *(path.registers[index].tobytes() for index in self._blocks[rank].live)]

    def _failing(self, limit: int) -> _Choice | None:
        """Return a wait that may give up, unless its thread has already come back to it just as it was."""
        for rank, path in sorted(self._paths.items()):
            block, progress = self._blocks[rank], self._machine.progress
            if block.wait is None or not block.wait.may_fail:
                continue
            if rank not in self._failures or self._failures[rank].progress != progress:
                self._failures[rank] = _Failures(progress)
            failures = self._failures[rank]
            registers = self._state(rank)
            if failures.count < limit and registers != failures.registers:
                failures.count, failures.registers = failures.count + 1, registers
                return rank, path.lanes
        return None

    def _divergent_barrier(self) -> AnswerError | None:
        waits = {rank: wait for rank in sorted(self._paths) if (wait := self._blocks[rank].wait)}
        for pair in combinations((rank for rank, wait in waits.items() if wait.is_block_barrier), 2):
            if (both := self._paths[pair[0]].lanes.on_rows & self._paths[pair[1]].lanes.on_rows).any():
                sites = [
                    self._machine.site(waits[rank].line, first_lane(self._paths[rank].lanes.on & both), note)
                    for rank, note in zip(pair, ("waits at this barrier", "waits at this one instead"), strict=True)
                ]
                return fault(
                    "barrier_divergence",
                    "The threads of one block wait at different barriers.",
                    *sites,
                    advice="Every thread of a block must reach the same __syncthreads(): "
                    "move it out of any `if` or loop that only some of them enter.",
                )
        return None

    def _deadlock(self) -> AnswerError:
        """Describe the waits in the first cluster that is stuck."""
        machine, batch, stalls = self._machine, self._machine.batch, []
        cluster = batch.row // batch.cluster_size == machine.alive.first[0] // batch.cluster_size
        awaits_phase = any(wait.may_fail for rank in self._paths if (wait := self._blocks[rank].wait))
        for rank, path in sorted(self._paths.items()):
            if (wait := self._blocks[rank].wait) and (lanes := path.lanes.where(cluster)):
                machine.lanes, machine.registers = path.lanes, path.registers
                stall = wait.explain(machine, lanes.first)
                is_bystander = wait.is_block_barrier and awaits_phase and not self._leads_to_an_mbarrier(rank)
                stalls.append(replace(stall, suspicion=-1) if is_bystander else stall)
        return deadlock(stalls)

    def _leads_to_an_mbarrier(self, rank: int) -> bool:
        """Return whether threads at a basic block may yet use an mbarrier. If not, no phase is waiting for them."""
        ahead = [rank]
        for each in ahead:
            ahead += set(self._blocks[each].successors).difference(ahead)
        return any("B" in instruction.spec.roles for each in ahead for instruction in self._blocks[each].body)
