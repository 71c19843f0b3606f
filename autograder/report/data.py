"""A verdict as JSON, for `check --json` and for the record that each grade keeps."""

from dataclasses import asdict
from typing import Any

from autograder.judge.verdict import SpeedVerdict, Verdict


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
        data["speed"] = {
            "marks": speed.marks,
            "max_marks": speed.max_marks,
            "timing": asdict(speed.timing) if speed.timing else None,
            "counts": {count.budget.metric.name: count.value for count in speed.counts},
        }
    return data
