"""Recorded Nsight Compute reports: as ncu prints them, side by side, and by the reasons for their stalls."""

import textwrap
from collections.abc import Callable, Mapping

import numpy as np
from IPython.display import Markdown, display

from autograder.report import plots
from autograder.results.profiles import Profile, recorded_profile

PAGE_WIDTH = 100  # characters
STALLS_NAMED = 5
Metrics = Mapping[str, float]


def _percent(name: str) -> Callable[[Metrics], str]:
    return lambda metrics: f"{metrics[name]:.0f}%"


def _ratio(amount: str, units: str) -> Callable[[Metrics], str]:
    return lambda metrics: f"{metrics[amount] / metrics[units]:.1f}" if metrics[units] else "–"


_SECTORS, _REQUESTS = (f"l1tex__t_{what}_pipe_lsu_mem_global_op" for what in ("sectors", "requests"))
_ROWS: dict[str, Callable[[Metrics], str]] = {
    "Duration": lambda metrics: f"{metrics['gpu__time_duration.sum'] / 1e3:,.0f} µs",
    "Compute (SM) Throughput": _percent("sm__throughput.avg.pct_of_peak_sustained_elapsed"),
    "Memory Throughput": _percent("gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed"),
    "L1/TEX Cache Throughput": _percent("l1tex__throughput.avg.pct_of_peak_sustained_active"),
    "L2 Cache Throughput": _percent("lts__throughput.avg.pct_of_peak_sustained_elapsed"),
    "DRAM Throughput": _percent("gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed"),
    "Achieved Occupancy": _percent("sm__warps_active.avg.pct_of_peak_sustained_active"),
    "read from DRAM": lambda metrics: f"{metrics['dram__bytes_read.sum'] / 1e6:,.0f} MB",
    "sectors per load request": _ratio(f"{_SECTORS}_ld.sum", f"{_REQUESTS}_ld.sum"),
    "sectors per store request": _ratio(f"{_SECTORS}_st.sum", f"{_REQUESTS}_st.sum"),
    "bank conflicts per shared load": _ratio(
        "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum", "smsp__inst_executed_op_shared_ld.sum"
    ),
    "warp instructions": lambda metrics: f"{metrics['smsp__inst_executed.sum'] / 1e6:,.1f} million",
}


def report(exercise_id: str, *titles: str) -> None:
    """Print the sections of a recorded report whose titles contain one of `titles`."""
    profile = recorded_profile(exercise_id)
    print(f"{_origin(profile)}, at {profile.case}.\n\n{profile.kernel} {profile.grid}x{profile.block}")
    for wanted in titles:
        title = next((title for title in profile.sections if wanted in title), None)
        if title is None:
            raise ValueError(f"There is no section {wanted!r}. The report has: {', '.join(profile.sections)}.")
        print(f"\nSection: {title}")
        for name, reading in profile.sections[title].rows.items():
            value, _, unit = reading.partition(" ")
            print(f"    {name:<44}{value:>16} {unit}".rstrip())
        for note in profile.sections[title].notes:
            print(
                "\n"
                + textwrap.fill(
                    note, PAGE_WIDTH, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
                )
            )


def summary(*exercise_ids: str) -> None:
    """The main figures of recorded reports, side by side. Capitalised rows have the names that ncu gives them."""
    profiles = [recorded_profile(name) for name in exercise_ids]
    rows = [["", *(f"`{name}`" for name in exercise_ids)], [":--", *["--:"] * len(profiles)]]
    for name, read in _ROWS.items():
        cells = [read(profile.metrics) for profile in profiles]
        rows += [[name, *cells]] if set(cells) != {"–"} else []
    display(Markdown("".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{_origin(profiles[0])}."))


def stalls(*exercise_ids: str) -> None:
    """What the warps of each kernel spend their time on. The largest states are named as ncu names them."""
    profiles = [recorded_profile(name) for name in exercise_ids]
    states = list(profiles[0].stalls)
    cycles = np.array([[profile.stalls[state] for state in states] for profile in profiles])
    shares = 100 * cycles / cycles.sum(axis=1, keepdims=True)
    axes = plots.canvas(1.5 + 0.4 * len(profiles))
    left = np.zeros(len(profiles))
    peaks = shares.max(axis=0)
    for index in np.argsort(-peaks)[: min(STALLS_NAMED, np.count_nonzero(peaks >= 1))]:
        axes.barh(exercise_ids, shares[:, index], left=left, height=0.62, label=states[index].replace("_", " "))
        left += shares[:, index]
    axes.barh(exercise_ids, 100 - left, left=left, height=0.62, color=plots.PALE, label="others")
    axes.invert_yaxis()
    axes.set(xlim=(0, 100), xlabel="% of a warp's time")
    axes.set_title(f"Warp states on an {profiles[0].measured_on.card} (recorded)", loc="left", fontsize=11)
    axes.figure.legend(frameon=False, fontsize=9, ncols=STALLS_NAMED + 1, loc="outside lower center", columnspacing=1)


def _origin(profile: Profile) -> str:
    on = profile.measured_on
    return f"Recorded on an {on.card} by Nsight Compute {on.versions['Nsight Compute']}"
