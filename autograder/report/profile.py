"""What a report says about what a correct answer does, and what it takes of an SM."""

from collections.abc import Sequence
from dataclasses import dataclass

from autograder.answer import Answer
from autograder.judge.profile import Profile
from autograder.report.lines import Excerpt, counted_lines
from autograder.report.numbers import counted
from autograder.report.roofline import RooflinePicture, roofline_picture
from autograder.report.warps import WarpPicture, worst_warps
from autograder.time_model.resources import Usage


@dataclass(frozen=True)
class ProfileReport:
    lines_title: str
    lines: tuple[Excerpt, ...]
    warps: tuple[WarpPicture, ...]
    resources: tuple[str, ...]
    roofline: RooflinePicture | None


def profile_report(profile: Profile, answer: Answer, counted_shape: str) -> ProfileReport:
    work = profile.work
    source = getattr(answer, work.plan.launches[0].kernel.part).split("\n") if work else []
    return ProfileReport(
        lines_title=f"Line by line, from a few blocks on the simulator, scaled to {counted_shape}",
        lines=counted_lines(work.counters, source, with_instructions=True) if work else (),
        warps=worst_warps(work.counters.requests) if work else (),
        resources=resources_report(profile.kernels, profile.compiled_for, profile.conflicts).resources,
        roofline=roofline_picture(profile.place) if profile.place else None,
    )


def resources_report(kernels: Sequence[Usage], card: str, conflicts: float | None) -> ProfileReport:
    words = [_resources(kernel, card) for kernel in kernels]
    if conflicts is not None:
        each = f"{counted(conflicts, 'bank conflict')} each" if round(conflicts, 2) else "no bank conflicts"
        words.append(f"Its requests to shared memory have {each}.")
    return ProfileReport("", (), (), tuple(words), None)


def _resources(kernel: Usage, card: str) -> str:
    local = f"{kernel.local_bytes:,} bytes of spills and local arrays" if kernel.local_bytes else "no spills"
    shared = f"{kernel.shared_bytes:,} bytes of" if kernel.shared_bytes else "no"
    words = (
        f"`{kernel.name}`, compiled for {card}: {kernel.registers} registers a thread and {local}. "
        f"Its grid has {kernel.blocks:,} blocks of {kernel.threads:,} threads, with {shared} shared memory."
    )
    if fit := kernel.occupancy:
        words += f" An SM can hold {fit.blocks} of them, an occupancy of {fit.share:.0%}"
        words += "." if fit.share == 1 else f", limited by {fit.limit}."
        if kernel.blocks < fit.blocks * kernel.sm_count:
            words += f" The card's {kernel.sm_count} SMs have room for {fit.blocks * kernel.sm_count:,} blocks."
    return words
