"""One plan for one large shape: what it would cost to simulate, and how much of it to run."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from autograder.cards import Card
from autograder.devices.simulator import Simulator
from autograder.devices.simulator.footprint import UnknownFootprintError
from autograder.devices.simulator.forecast import Covered, Forecast, forecast
from autograder.devices.simulator.sampling import SparseMemory, Survey, Surveyor
from autograder.findings import AnswerError
from autograder.judge import sampled
from autograder.judge.choosing import Point
from autograder.judge.tiled_trial import TiledTrial
from autograder.judge.verdict import Failure
from autograder.plan import Plan
from autograder.timing import bytes_moved

WHOLE_BYTES = 4 << 20  # a case of this size is run whole, if the budget allows
_BYTE_COST = 8  # of drawing an input, or of the oracle's result
_ORACLE_COST = 24  # further, for each byte, where the oracle has many temporaries
_SURVEY_COST = 100  # for each element of the outputs
_GLANCE_BUDGET, _GLANCE_BYTES = 1e8, 32 << 20
_FORECAST_MARGIN = 4


class FailedError(Exception):
    def __init__(self, point: Point, failure: Failure) -> None:
        self.point, self.failure = point, failure


@dataclass
class Probe:
    """One plan for one shape. What is known of it is worked out when it is first asked for."""

    trial: TiledTrial
    plan: Plan
    card: Card
    lender: Survey | None = None  # of the same grid with longer sums, which spares a survey of this one

    @cached_property
    def memory(self) -> SparseMemory:
        return SparseMemory(self.plan, self.trial.patterns)

    @cached_property
    def surveyor(self) -> Surveyor:
        return Surveyor(self.memory, self.card.target)

    @cached_property
    def forecast(self) -> Forecast:
        return forecast(self.plan, self.memory.fresh(), self.memory.inputs, self.card.target)

    @property
    def lines(self) -> frozenset[Covered]:
        """The lines that run, whatever the number of turns of their loops."""
        return frozenset(each for each in self.forecast.coverage if isinstance(each[-1], str))

    @cached_property
    def survey(self) -> Survey | None:
        """None where slices cannot tell what the plan stores. Raises FailedError if it misses some output."""
        if self.trial.point.shapes.whole:  # no few blocks give an output, and the largest shape will run whole
            return None
        try:
            if self.lender:
                return self.surveyor.borrowed(self.lender)
            survey = self.surveyor.survey(sampled.targets(self.trial))
        except UnknownFootprintError:
            return None
        self.fail(sampled.unwritten(self.trial, self.surveyor, survey))
        return survey

    def fits_whole(self, budget: float) -> bool:
        return bytes_moved(self.trial.layout.arguments) <= WHOLE_BYTES and self.forecast.cost() <= budget

    def cost(self, budget: float) -> float:
        if self.fits_whole(budget):
            return self.forecast.cost()
        if not self.survey:
            return self.forecast.cost() + _BYTE_COST * bytes_moved(self.trial.layout.arguments)
        work = self.forecast.cost([len(blocks) for blocks in self.survey.blocks])
        return work + _BYTE_COST * max(0, self.trial.tile_bytes - WHOLE_BYTES)

    def cost_again(self, budget: float) -> float:
        """The work of checking this shape with other values, which takes a new survey."""
        surveyed = 0 if self.fits_whole(budget) else sum(math.prod(x.shape) for x in self.trial.layout.outputs.values())
        return self.cost(budget) + _SURVEY_COST * surveyed

    def cost_unshrunk(self, budget: float) -> float:
        """The work of checking this shape, with its survey, and with an oracle that may be as large as it is."""
        return self.cost_again(budget) + _ORACLE_COST * self.trial.tile_bytes

    def run(self, budget: float) -> None:
        if self.fits_whole(budget) or not self.survey:
            self.fail(self.trial.whole().run(self.plan, Simulator(counting=False, card=self.card)))
        else:
            room = _FORECAST_MARGIN * max(budget, self.cost(budget))
            failure = sampled.wrong_values(self.trial, self.surveyor, self.survey, room)
            if failure and self.lender:  # the blocks may share their work out otherwise than at the longer shape
                replace(self, lender=None).run(budget)
            else:
                self.fail(failure)

    def lends_to(self, other: "Probe") -> bool:
        """Return whether another plan has this one's outputs, kernel and grid, and the grid makes one pass."""
        return self._geometry == other._geometry and self.survey is not None and self.survey.is_one_pass

    @property
    def _geometry(self) -> object:
        return self.trial.layout.outputs, [(launch.kernel.ptx, launch.grid) for launch in self.plan.launches]

    def run_whole(self) -> bool:
        """Run every block, with a full card's at once if that is affordable. Return whether the budget was enough."""
        whole = self.trial.whole()
        for crowded in (True, False) if self.forecast.reads_flags else (False,):
            self.fail(failure := whole.run(self.plan, Simulator(counting=False, card=self.card, crowded=crowded)))
            if failure is None:
                return True
        return False

    def glance(self) -> None:
        """For a shape that costs too much to run: check its loads, begin a block, and run its cheap launches."""
        if self.survey is None:
            return
        with suppress(UnknownFootprintError):
            self.fail(sampled.unread(self.trial, self.surveyor, self.survey))
        counts = np.array([len(blocks) for blocks in self.survey.blocks])
        affordable = [self.forecast.cost(alone.tolist()) <= _GLANCE_BUDGET for alone in np.diag(counts)]
        try:
            if self.trial.tile_bytes <= _GLANCE_BYTES:
                self.surveyor.begin(self.survey, _GLANCE_BUDGET)
            if (counts[affordable] > 1).any():
                self.surveyor.look_for_races(self.survey, affordable, _FORECAST_MARGIN * _GLANCE_BUDGET)
        except AnswerError as error:
            self.fail(Failure(error.finding, printed=error.printed))

    def fail(self, failure: Failure | None) -> None:
        if failure and not failure.finding.is_a_limit:
            raise FailedError(self.trial.point, failure)


class Ladder:
    """A shape and its halves, each planned when it is first asked for."""

    def __init__(self, point: Point, make: Callable[[Point], list[Probe]]) -> None:
        self._points, self._make, self._probes = point.ladder(), make, dict[int, list[Probe]]()
        self.last = len(self._points) - 1
        parallel = [[x.own[name] for name, size in x.shapes.ranges.items() if size.period] for x in self._points]
        self.last_serial = parallel.count(parallel[0]) - 1  # the rungs down to here differ only in serial sizes
        self.latest = point  # that was asked for

    def probes(self, rung: int) -> list[Probe]:
        self.latest = self._points[rung]
        if rung not in self._probes:
            self._probes[rung] = self._make(self.latest)
            for full, probe in zip(self._probes[0], self._probes[rung], strict=False) if rung else ():
                probe.lender = full.survey if full.lends_to(probe) else None
        return self._probes[rung]

    def probe(self, rung: int, variant: int) -> Probe:
        probes = self.probes(rung)
        return probes[variant % len(probes)]
