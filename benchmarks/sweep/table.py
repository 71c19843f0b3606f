"""The sweeps as Markdown."""

from statistics import geometric_mean

from benchmarks.sweep.family import RECORDED, Sweep


def recorded_tables() -> str:
    sweeps = (Sweep.model_validate_json(path.read_bytes()) for path in sorted(RECORDED.glob("*.json")))
    return "\n\n".join(f"### {each.title}\n\n{introduction(each)}\n\n{table(each)}" for each in sweeps)


def introduction(sweep: Sweep) -> str:
    return f"{sweep.note} Measured on an {sweep.measured_on}.".strip()


def table(sweep: Sweep) -> str:
    """Return a row for each solution and shape, with each loss in bold, and each solution's geometric means."""
    peers = list(sweep.shapes[0].baselines)
    rows = [
        ["Solution", "Shape", "µs", *(f"Beside {peer}" for peer in peers)],
        ["---"] * 2 + ["--:"] * (1 + len(peers)),
    ]
    for name in sweep.shapes[0].solutions:
        timings = {shape.case: shape.solutions[name] for shape in sweep.shapes}
        for case, timing in timings.items():
            rows.append([name, case, f"{timing.seconds * 1e6:,.1f}", *(_speed(timing.speed[peer]) for peer in peers)])
        means = (geometric_mean(timing.speed[peer] for timing in timings.values()) for peer in peers)
        rows.append([name, "geometric mean", "", *map(_speed, means)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _speed(ratio: float) -> str:
    return f"**{ratio:.3f}**" if ratio < 1 else f"{ratio:.3f}"
