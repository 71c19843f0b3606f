"""Print docs/debugger.md's table: the debugger's processor time on the labs' kernels, and their records' lengths."""

import time

from autograder.course import Course
from autograder.debugger.commands import run
from autograder.debugger.panels import Panels
from autograder.debugger.session import Debugger
from autograder.debugger.subject import subject_of
from autograder.debugger.widget.drawing import as_html
from autograder.exercises import find_exercise
from autograder.judge.judge import Judge
from autograder.judge.searching import chosen_points
from autograder.judge.verdict import Verdict
from autograder.startup import tune_process

CASES = [  # an exercise, a solution to it, and a shape
    ("gemm_pipelined", "gemm_pipelined", "m=128, n=128, k=512"),
    ("nvfp4_gemv", "nvfp4_gemv", "m=64, k=16384, batches=1"),
    ("nvfp4_dual_gemm", "nvfp4_dual_gemm", "m=128, n=128, k=1024, batches=1"),
    ("nvfp4_dual_gemm_cuda", "nvfp4_dual_gemm_cuda", "m=128, n=128, k=1024, batches=1"),
    ("nvfp4_dual_gemm_cuda", "nvfp4_dual_gemm_cuda_hopper", "m=128, n=128, k=1024, batches=1"),
    ("flash_attention", "flash_attention", "queries=128, keys=512, dim=64"),
    ("flash_attention_cuda", "flash_attention_cuda", "queries=128, keys=512, dim=64"),
]
STEPS = 10


def row(judge: Judge, exercise_id: str, solution: str, shape: str) -> str:
    exercise = find_exercise(exercise_id)
    verdict = Verdict(
        exercise=exercise, answer=Course.shipped().solution(solution), device="sim", device_name="", seed=0
    )
    subject = subject_of(verdict, judge.sandbox, chosen_points(exercise, shape, 0, 0))
    start = time.process_time()
    debugger = Debugger(subject)
    run(debugger, f"show array:{next(iter(subject.expected()))}[0]")
    as_html(Panels(debugger).view())
    opened = time.process_time()
    for _ in range(STEPS):
        run(debugger, "back")
        as_html(Panels(debugger).view())
    step, recording = (time.process_time() - opened) / STEPS, debugger.replay.recording
    recorded = f"{len(recording.trace.steps):,}{', optimised' * (not recording.is_debug_build)}"
    return f"| `{solution}` | {shape} | {recorded} | {opened - start:.0f} s | {1000 * step:.0f} ms |"


if __name__ == "__main__":
    tune_process()
    with Judge("sim") as judge:
        for case in CASES:
            print(row(judge, *case), flush=True)
