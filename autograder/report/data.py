"""A verdict as JSON, for `check --json` and for the record that each grade keeps."""

from dataclasses import asdict, fields
from typing import Any

from autograder.judge.verdict import SpeedVerdict, Timing, Verdict


def as_data(verdict: Verdict, speed: SpeedVerdict | None = None) -> dict[str, Any]:
    failure = verdict.failure or (speed.failure if speed else None)
    data: dict[str, Any] = {
        "id": verdict.exercise.id,
        "passed": failure is None,
        "device": verdict.device,
        "device_name": verdict.device_name,
        "simulated_card": verdict.card.name if verdict.device == "sim" else None,
        "seed": verdict.seed,
        "findings": [],
    }
    if verdict.unchecked:
        data["unchecked"] = verdict.unchecked
    if failure:
        finding = failure.finding
        details = {"case": failure.case, **finding.model_dump(mode="json", include={"cause", "advice", "sites"})}
        data["findings"] = [{"kind": finding.kind, "line": finding.line, "message": finding.message, **details}]
    if speed:
        estimated = speed.estimated
        estimate = speed.bound or (estimated.estimate if estimated else None)
        data["speed"] = {
            "marks": speed.marks,
            "max_marks": speed.max_marks,
            "timing": asdict(speed.timing) if speed.timing else None,
            "estimate": estimate and {key: getattr(estimate, key) for key in ("seconds", "card", "limited_by")},
            "rough_bound": bool(estimate and estimate.is_bound),
            "by_estimate": estimated and _by_estimate(estimated),
            "counts": {count.budget.metric.name: count.value for count in speed.counts},
        }
    return data


def _by_estimate(timing: Timing) -> dict[str, Any]:
    """Return the keys that a GPU's `timing` has."""
    figures = {field.name: getattr(timing, field.name) for field in fields(Timing)}
    return figures | {"shapes": [_by_estimate(shape) for shape in timing.shapes]}
