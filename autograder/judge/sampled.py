"""Compare what a survey of a large plan shows with what the exercise asks for."""

from dataclasses import replace

import numpy as np

from autograder.devices.simulator.sampling import Places, Survey, Surveyor
from autograder.exercises.tolerance import Expected
from autograder.findings import Finding
from autograder.judge.tiled_trial import TiledTrial
from autograder.judge.trial import element_name, mismatch, outside_bound
from autograder.judge.verdict import UNWRITTEN, Failure

_SMALL_OUTPUT = 512  # elements
_SPREAD_OUT = (0.137, 0.382, 0.871)  # shares of an output's length, none near a simple fraction
_HUGE_BYTE = 0x7B  # repeated, a huge finite number in any format
_LEFTOVERS_ADVICE = "The result depends on scratch that nothing writes. Check that every share that is read was stored."
GRID_ADVICE = "Check that the grid, with any loop over tiles, reaches every element, and that no index wraps around."


def targets(trial: TiledTrial) -> dict[str, Places]:
    """The last element of each output, the last along each of its axes, and a few in between. All of a small one."""
    found = {}
    for name, out in trial.layout.outputs.items():
        size, strides = int(np.prod(out.shape)), np.cumprod((1, *out.shape[:0:-1]))[::-1]
        ends = (np.array(out.shape) - 1) * strides
        some = np.unique([size - 1, *ends[-2:], *(int(share * size) for share in _SPREAD_OUT)])
        found[name] = np.arange(size) if size <= _SMALL_OUTPUT else some
    return found


def unwritten(trial: TiledTrial, surveyor: Surveyor, survey: Survey) -> Failure | None:
    for name, out in trial.layout.outputs.items():
        if (missing := surveyor.unwritten(survey, name)) is not None:
            output_map, count = (missing * np.uint8(UNWRITTEN)).reshape(out.shape), np.count_nonzero(missing)
            share = f" That goes for {count:,} of the {missing.size:,} elements." if count > 1 else ""
            message = f"{element_name(name, out.shape, int(missing.argmax()))} is never written.{share}"
            return Failure(Finding(kind="unwritten_output", message=message), output_map=output_map, output=name)
    return None


def wrong_values(trial: TiledTrial, surveyor: Surveyor, survey: Survey, budget: float) -> Failure | None:
    """Run the survey's blocks. If they may read leftovers, do so again with a huge number, since NaN can be ignored."""
    failure = _wrong_values(trial, surveyor, survey, budget)
    if failure or not surveyor.may_read_leftovers(survey):
        return failure
    failure = _wrong_values(trial, surveyor, replace(survey, leftover=_HUGE_BYTE), budget)
    return failure and replace(failure, finding=failure.finding.model_copy(update={"advice": _LEFTOVERS_ADVICE}))


def _wrong_values(trial: TiledTrial, surveyor: Surveyor, survey: Survey, budget: float) -> Failure | None:
    results, printed = surveyor.run(survey, budget)
    for name, out in trial.layout.outputs.items():
        places, got = survey.settled[name], out.read(results[name])
        expected = trial.expected_at(name, places)
        if (wrong := outside_bound(got, expected)).any():
            first = int(wrong.argmax())
            place = element_name(name, out.shape, int(places[first]))
            message = mismatch(place, out.dtype, got[first], expected.value[first])
            message += f" Of {len(got):,} elements tried, {wrong.sum():,} went wrong."
            return Failure(Finding(kind="wrong_value", message=message), printed=printed)
    return None


def unread(trial: TiledTrial, surveyor: Surveyor, survey: Survey) -> Failure | None:
    """Check the addresses of the loads. Where a survey takes in every output, they must also cover the inputs."""
    loaded = surveyor.loaded(survey)
    if any(len(survey.settled[name]) < np.prod(out.shape) for name, out in trial.layout.outputs.items()):
        return None
    for name, places in ((name, np.flatnonzero(~flags)) for name, flags in loaded.items() if not flags.all()):
        whole = trial.whole()
        changed = whole.inputs[name].copy()
        changed.reshape(-1)[places] = changed.reshape(-1)[places[:1]] if len(places) > 1 else 0
        other = trial.exercise.oracle(**whole.given | {name: changed})
        both = ((x.value, Expected(other[out].value, x.bound + other[out].bound)) for out, x in whole.expected.items())
        if any(outside_bound(*pair).any() for pair in both):
            first = element_name(name, changed.shape, int(places[0]))
            share = f" That goes for {len(places):,} of its {changed.size:,} elements." if len(places) > 1 else ""
            message = f"{first} never reaches the result, which depends on it.{share}"
            return Failure(Finding(kind="wrong_value", message=message, advice=GRID_ADVICE))
    return None
