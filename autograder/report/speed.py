"""What a report says about an answer's speed: its timing or its estimate, its counts, and what limits it."""

from dataclasses import dataclass, replace

from autograder.answer import Answer
from autograder.judge.verdict import EstimatedTiming, SpeedVerdict, Timing
from autograder.report.content import Measure, Report, failure_report
from autograder.report.lines import Excerpt
from autograder.report.numbers import written
from autograder.report.profile import profile_report, resources_report
from autograder.time_model.estimates import Estimate, duration
from autograder.time_model.limits import FENCES, LATENCY, LIMITS, SHARED, WAITING

ARITHMETIC_INTENSITY = 20  # FLOP per byte: about where an FP32 roofline turns
NO_CHANGE = 0.02
_SMALLEST_CORRECTION = 0.006  # that shows as 1%


@dataclass(frozen=True)
class Attempt:
    """An earlier answer's time, to compare with."""

    seconds: float
    is_estimated: bool


def speed_report(verdict: SpeedVerdict, before: Attempt | None = None) -> Report:
    correctness = verdict.correctness
    name, speed = correctness.exercise.id, correctness.exercise.speed
    marks = f"{verdict.marks:g} of {verdict.max_marks} speed marks" if verdict.max_marks else "its speed is not marked"
    if correctness.failure and correctness.failure.finding.kind == "not_attempted":
        return Report("waiting", f"{name}: not attempted")
    if correctness.failure:
        return Report("waiting", f"{name}: {marks}", "Speed counts once the answer is correct.")
    if verdict.failure:
        return replace(failure_report(name, correctness.answer, verdict.failure), footer=marks)
    assert speed is not None
    counted, sentences, footer = (speed.counted or speed.case).shape, [], []
    measures = [
        Measure(count.budget.metric.name, written(count.value), count.budget.wording, count.share == 1)
        for count in verdict.counts
    ]
    if verdict.bound:
        sentences.append(_bound_sentence(verdict.bound) + " It gives no marks.")
    if timing := verdict.timing:
        measures.insert(0, _measure(f"speed beside {speed.baseline_name}", timing, verdict.max_marks))
        sentences.append(_timing_sentence(timing, speed.baseline_name, speed.flops))
        sentences += [f"That is {tier}." for tier, share in speed.tiers if timing.speed >= share][-1:]
        sentences += _change(timing.seconds, before)
        footer.append(f"timed on the {correctness.device_name}, at {speed.shape}")
    elif estimated := verdict.estimated:
        measures.insert(0, _measure(f"estimated speed beside {estimated.baseline}", estimated, verdict.max_marks))
        sentences.append(_estimate_sentence(estimated, speed.flops))
        sentences += [f"That is {tier}, by estimate." for tier, share in estimated.tiers if estimated.speed >= share][
            -1:
        ]
        sentences += _change(estimated.seconds, before)
        footer.append(f"estimated at {speed.shape}, and not measured")
    if verdict.counts and not verdict.timing:
        footer.append(f"counted on the simulator ({correctness.card.name}), at {counted}")
    estimate = verdict.estimated.estimate if verdict.estimated else None
    advice = dict.fromkeys(count.budget.metric.advice for count in verdict.counts if count.share < 1)
    return Report(
        status="pass" if verdict.share == 1 else "partial",
        title=f"{name}: {marks}",
        message=" ".join(sentences) + (f"\n{_limit(estimate)}" if estimate else ""),
        excerpts=_costly_lines(estimate, correctness.answer) if estimate else (),
        measures=tuple(measures),
        advice=" ".join([*advice, verdict.note]).strip(),
        footer=" · ".join(footer),
        profile=profile_report(verdict.profile, correctness.answer, counted) if verdict.profile else None,
    )


def estimate_report(name: str, estimate: Estimate, answer: Answer, before: Attempt | None) -> Report:
    """Return the report of `.time()` on a kernel of the learner's own."""
    sentences = [
        *_change(estimate.seconds, before),
        _limit(estimate),
    ]
    return Report(
        status="waiting",
        title=f"{name}: {estimate}",
        message=" ".join(sentences),
        excerpts=_costly_lines(estimate, answer),
        profile=resources_report(estimate.kernels, f"the {estimate.card}", estimate.conflicts),
    )


def is_arithmetic(nbytes: int, flops: int) -> bool:
    """Return whether work is better described by its FLOP/s than by its bytes a second."""
    return flops > ARITHMETIC_INTENSITY * nbytes


def rate(seconds: float, nbytes: int, flops: int) -> str:
    if is_arithmetic(nbytes, flops):
        return f"{flops / seconds / 1e12:,.1f} TFLOP/s"
    return f"{nbytes / seconds / 1e9:,.0f} GB/s"


def _measure(name: str, timing: Timing, max_marks: int) -> Measure:
    wanted = f"at least {timing.target:.2f}" if max_marks else ""
    if wanted and timing.share == 1 and timing.speed < timing.target:
        wanted += ", which is within the estimate's error"
    return Measure(
        name, f"{timing.speed:.2f}" if timing.speed >= 0.1 else f"{timing.speed:.2g}", wanted, timing.share == 1
    )


def _timing_sentence(timing: Timing, baseline: str, flops: int) -> str:
    sentence = (
        f"One call takes {timing.seconds * 1e6:,.1f} µs ({rate(timing.seconds, timing.nbytes, flops)}); "
        f"{baseline} takes {timing.baseline_seconds * 1e6:,.1f} µs."
    )
    if timing.reference_speed:
        sentence += f" The reference solution reaches {timing.reference_speed:.2f} of that speed."
    return sentence


def _estimate_sentence(timing: EstimatedTiming, flops: int) -> str:
    baseline = f"about {duration(timing.baseline_seconds)} (estimated)"
    if timing.baseline_is_measured:
        baseline = f"{written(timing.baseline_seconds * 1e6)} µs (measured)"
    sentence = (
        f"One call takes {timing.estimate}, which is {rate(timing.seconds, timing.nbytes, flops)}. "
        f"On that card {timing.baseline} takes {baseline}"
    )
    if timing.reference_seconds:
        sentence += f", and the reference solution about {duration(timing.reference_seconds)} (estimated)"
    compared = timing.baseline_seconds / timing.speed
    if abs(error := compared / timing.seconds - 1) >= _SMALLEST_CORRECTION:
        sentence += (
            f". The reference was measured to take {abs(error):.0%} {'longer' if error > 0 else 'less'} than its "
            f"estimate, so the ratio below corrects yours by as much, to {written(compared * 1e6)} µs"
        )
    return f"{sentence}."


def _bound_sentence(bound: Estimate) -> str:
    return (
        f"By its published peaks, one call takes {bound}, limited by {bound.limited_by}. The real time will be longer."
    )


def _limit(estimate: Estimate) -> str:
    """Return what limits the kernel and what to do about it, and say so where its costliest line has another cause."""
    limit = estimate.limited_by
    sentences = [f"It is limited by {limit}.", LIMITS[limit]]
    if limit == SHARED and round(estimate.conflicts or 0, 2):
        sentences.append("Bank conflicts add to them.")
    cause = estimate.lines[0].cause if estimate.lines else limit
    if limit in WAITING and cause not in (LATENCY, FENCES):
        sentences.append(f"Its costliest line uses {cause}, where there is still time to spare.")
    elif cause != limit and not (limit in WAITING and cause == LATENCY):
        sentences.append(f"That is for the whole call: its costliest single line is held up by {cause}.")
    return " ".join(sentences)


def _costly_lines(estimate: Estimate, answer: Answer) -> tuple[Excerpt, ...]:
    return tuple(
        Excerpt(f"line {each.line}", answer.line(each.part, each.line), f"{each.share:.0%} of the time: {each.cause}")
        for each in estimate.lines
    )


def _change(seconds: float, before: Attempt | None) -> list[str]:
    if before is None:
        return []
    then = f"about {duration(before.seconds)}" if before.is_estimated else f"{before.seconds * 1e6:,.1f} µs"
    ratio = before.seconds / seconds
    if abs(ratio - 1) < NO_CHANGE:
        return [f"That is the speed of your last attempt ({then})."]
    change = f"{ratio:,.2f} times as fast" if ratio > 1 else f"{1 / ratio:,.2f} times as slow"
    return [f"That is {change} as your last attempt ({then})."]
