"""What an exercise requires of a plan's kernels, whatever they compute: their language, and certain instructions."""

import re
from collections.abc import Iterator

from autograder.exercises.model import KernelExercise
from autograder.findings import Finding, Site
from autograder.line_table import source_files, source_line
from autograder.plan import Kernel, Plan
from autograder.planner.headers import wrapper_names


def unmet_requirement(exercise: KernelExercise, plan: Plan) -> Finding | None:
    """Return what is wrong if the plan is in another language, lacks an instruction, or has one from a wrapper."""
    kernels = [launch.kernel for launch in plan.launches]
    part, language = ("cuda", "CUDA C++") if exercise.language == "cuda" else ("python", "Triton")
    if other := next((kernel.name for kernel in kernels if kernel.part != part), None):
        message = f"This exercise is for {language}, and {other} is not."
        return Finding(kind="no_launch", message=message, cause="wrong_language")
    for name in exercise.by_hand:
        for header, site in (use for kernel in kernels for use in _uses(kernel, name)):
            if header in wrapper_names():
                message = f"This exercise is about writing `{name}` yourself, and this one comes from {header}."
                advice = "Write it in an `asm volatile` of your own. The header's other functions are allowed."
                return Finding(kind="no_launch", message=message, sites=site, advice=advice, cause="not_by_hand")
    for name in (*exercise.by_hand, *exercise.instructions) if kernels else ():
        if not any(any(_uses(kernel, name)) for kernel in kernels):
            message = f"This exercise is about `{name}`, and no kernel that you launch has that instruction."
            return Finding(kind="no_launch", message=message, cause="missing_instruction")
    return None


def _uses(kernel: Kernel, name: str) -> Iterator[tuple[str, tuple[Site, ...]]]:
    """Yield the file in which each instruction that begins with `name` was written, and the answer's line behind it."""
    files, lines, file = source_files(kernel.ptx), kernel.ptx.split("\n"), ""
    for number, text in enumerate(lines):
        if place := re.match(r"\s*\.loc\s+(\d+)", text):
            file = files.get(int(place[1]), "")
        elif re.search(rf"(?<![\w.]){re.escape(name)}\b", text.partition("//")[0]):
            line = source_line(kernel.ptx, number, kernel.part)
            yield file, (Site(part=kernel.part, line=line),) if line else ()
