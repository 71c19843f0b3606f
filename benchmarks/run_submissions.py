"""Export the reference solutions, and run each file as GPU MODE's runner would. Needs a GPU.

    python benchmarks/run_submissions.py [ID or RUNG...]

By default it leaves out the solutions that need a B200.
Each file runs in a process that cannot import the course or CuPy, on tensors with the contest's types, shapes, strides
and value ranges, for every shape that the contest tests. The oracle is float64, and rtol = atol = 1e-3.
A GEMV is then timed as its contest did it, beside the recorded time of its kernel alone.
"""

import importlib.util
import json
import math
import select
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

TOLERANCE = 1e-3
SECONDS = 50  # for all the files, apart from waiting for the card
TIMED, TIMED_CALLS = "nvfp4_gemv", 100  # the other boards time in other ways
E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6)
Problem = tuple[tuple[Any, ...], Any]  # what custom_kernel gets, and what it should return


def _operand(codes: Any, scales: Any) -> tuple[Any, Any, Any, Any]:
    """From batch-first bytes and numbers: the contest's operand, plain and permuted scales, and float64 values."""
    import torch

    scales = scales.to(torch.float8_e4m3fn)
    batches, rows, groups = scales.shape
    padded = torch.nn.functional.pad(scales.view(torch.uint8), (0, 0, 0, -rows % 128), value=0x38)  # with scales of 1
    tiles = padded.view(batches, -1, 4, 32, groups // 4, 4).transpose(2, 4).contiguous()
    table = torch.tensor(E2M1, dtype=torch.float64, device=codes.device)
    values = table[torch.stack([codes & 15, codes >> 4], dim=-1).long()].view(batches, rows, groups, 16)
    return (
        codes.permute(1, 2, 0).view(torch.float4_e2m1fn_x2),
        scales.permute(1, 2, 0),
        tiles.view(torch.float8_e4m3fn).permute(3, 4, 1, 5, 2, 0),
        (values * scales.float().double()[..., None]).flatten(2),
    )


def gemv_problem(device: str, m: int, k: int, batches: int) -> Problem:
    import torch

    def operand(rows: int) -> tuple[Any, Any, Any, Any]:
        codes = torch.randint(4, (batches, rows, k // 2), dtype=torch.uint8, device=device)
        return _operand(codes, torch.randint(3, (batches, rows, k // 16), device=device).float())

    packed, plain, permuted, (a, b) = zip(operand(m), operand(128), strict=True)
    c = torch.randn(batches, m, 1, dtype=torch.float16, device=device).permute(1, 2, 0)
    return (*packed, *plain, *permuted, c), (a @ b[:, :1].mT).permute(1, 2, 0)


def _unpadded(data: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return a GEMV's tensors with row 0 alone of b and sfb, which the adapter then hands on as they are."""
    import torch

    a, b, sfa, sfb, *others = data
    b, sfb = (x.view(torch.uint8).permute(2, 0, 1)[:, :1].contiguous().permute(1, 2, 0) for x in (b, sfb))
    return a, b, sfa, sfb, *others


def dual_gemm_problem(device: str, m: int, n: int, k: int, batches: int = 1) -> Problem:
    import torch

    def operand(rows: int) -> tuple[Any, Any, Any, Any]:
        codes = torch.randint(255, (batches, rows, k // 2), dtype=torch.uint8, device=device) & 0xBB  # up to 1.5
        return _operand(codes, torch.rand(batches, rows, k // 16, device=device))

    packed, plain, permuted, (a, b1, b2) = zip(operand(m), operand(n), operand(n), strict=True)
    c = torch.randn(batches, m, n, dtype=torch.float16, device=device).permute(1, 2, 0)
    return (*packed, *plain, *permuted, c), (torch.nn.functional.silu(a @ b1.mT) * (a @ b2.mT)).permute(1, 2, 0)


def group_gemm_problem(device: str, ms: list[int], ns: list[int], ks: list[int]) -> Problem:
    import torch

    def operand(rows: int, k: int) -> tuple[Any, Any, Any, Any]:
        codes = torch.randint(255, (1, rows, k // 2), dtype=torch.uint8, device=device) & 0xBB
        return _operand(codes, torch.randint(1, 3, (1, rows, k // 16), device=device).float())

    groups, expected = [], []
    for m, n, k in zip(ms, ns, ks, strict=True):
        packed, plain, permuted, (a, b) = zip(operand(m, k), operand(n, k), strict=True)
        c = torch.randn(1, m, n, dtype=torch.float16, device=device).permute(1, 2, 0)
        groups.append(((*packed, c), tuple(scales.cpu() for scales in plain), permuted, (m, n, k, 1)))
        expected.append((a @ b.mT).permute(1, 2, 0))
    return tuple(map(list, zip(*groups, strict=True))), expected


def vector_add_problem(device: str, n: int) -> Problem:
    import torch

    a, b, out = (torch.randn(n, n, dtype=torch.float16, device=device) for _ in range(3))
    return (a, b, out), a.double() + b.double()


PROBLEMS: dict[str, Callable[..., Problem]] = {
    "nvfp4_gemv": gemv_problem,
    "nvfp4_dual_gemm": dual_gemm_problem,
    "nvfp4_group_gemm": group_gemm_problem,
    "vectoradd_v2": vector_add_problem,
}


def outcome(got: Any, expected: Any) -> str:
    import torch

    if isinstance(expected, list):  # a tensor for each group
        if (shapes := [each.shape for each in got]) != [each.shape for each in expected]:
            return f"FAIL: returned tensors of the shapes {shapes}"
        got, expected = (torch.cat([each.flatten() for each in tensors]) for tensors in (got, expected))
    if got.dtype != torch.float16 or got.shape != expected.shape:
        return f"FAIL: returned {got.dtype} of shape {tuple(got.shape)}"
    used = (got.double() - expected).abs() / (TOLERANCE + TOLERANCE * expected.abs())
    wrong = int((~(used <= 1)).sum())  # NaN is wrong too
    worst = f"the worst error is {float(used.max()):.2f} of the tolerance"
    return f"FAIL: {wrong:,} of {used.numel():,} are wrong; {worst}" if wrong else f"pass: {worst}"


def contest_seconds(call: Callable[[], object]) -> float:
    """Return the mean time between two events round one call, each after 4 GiB of random numbers have filled the L2."""
    import torch

    call()  # which may compile
    laps = []
    for _ in range(TIMED_CALLS):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.randn(1 << 30, device="cuda")
        start.record()
        call()
        end.record()
        torch.cuda.synchronize()
        laps.append(start.elapsed_time(end) / 1e3)
    return statistics.mean(laps)


def serve(path: str, board: str) -> None:
    """The child: load the file, say so, and then answer each line of input with a line of output.

    A line of input holds a shape, and whether to time it.
    """
    replies, sys.stdout = sys.stdout, sys.stderr
    sys.modules.update(autograder=None, cupy=None)  # importing either now raises
    import torch

    spec = importlib.util.spec_from_file_location("submission", path)
    module = sys.modules["submission"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    torch.cuda.init()
    print("ready", file=replies, flush=True)
    for line in sys.stdin:
        try:
            torch.manual_seed(1111)
            shape, is_timed = json.loads(line)
            data, expected = PROBLEMS[board]("cuda", *shape)
            reply = outcome(module.custom_kernel(data), expected)
            if is_timed:
                padded, plain = (contest_seconds(partial(module.custom_kernel, x)) for x in (data, _unpadded(data)))
                reply += f"; {padded * 1e6:.1f} µs, or {plain * 1e6:.1f} with no padding to step over"
        except Exception as error:
            traceback.print_exc()
            reply = f"FAIL: {error!r:.300}"
        print(reply, file=replies, flush=True)


def _reply(child: subprocess.Popen[str], deadline: float, shape: tuple[int, ...] = (), is_timed: bool = False) -> str:
    try:
        if shape:
            print(json.dumps([shape, is_timed]), file=child.stdin, flush=True)
    except BrokenPipeError:
        return "FAIL: the process has ended"
    if not select.select([child.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
        child.kill()
        return "FAIL: out of time"
    return child.stdout.readline().strip() or "FAIL: the process has ended"


def main(solutions: list[str]) -> int:
    from concurrent.futures import ThreadPoolExecutor

    from autograder.cards import BLACKWELL
    from autograder.course import Course
    from autograder.devices.gpu.client import card_lock
    from autograder.exercises import find_exercise
    from autograder.exercises.cases import Case
    from autograder.results import recorded_bench
    from autograder.submission.boards import all_boards
    from autograder.submission.export import export

    boards = {name: each[-1 if name == "vector_add" else 0] for name, each in all_boards().items()}  # it takes FP32
    portable = [name for name in boards if getattr(find_exercise(name), "min_arch", 0) < BLACKWELL]
    names, started = solutions or portable, time.monotonic()
    exercises = {name: max(filter(name.startswith, boards), key=len) for name in names}

    def start(name: str) -> subprocess.Popen[str]:
        path, board = Path(folder) / f"{name}.py", boards[exercises[name]]
        path.write_text(export(exercises[name], Course.find().solution(name), board, board.gpus[0]), encoding="utf-8")
        command = [sys.executable, "-E", "-P", __file__, "--serve", str(path), board.name]
        return subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def passes_on(name: str, case: Case, alone: float = 0) -> bool:
        sizes = tuple(case.sizes.values())
        shape = (math.isqrt(*sizes),) if len(sizes) == 1 else sizes  # the vectors are N x N
        reply = _reply(children[name], deadline, shape, bool(alone)) if loaded[name] == "ready" else loaded[name]
        beside = f"; recorded alone, {alone * 1e6:.1f}" if alone else ""
        sys.stdout.write(f"{name:22}{' x '.join(map(str, shape)):25} {reply}{beside}\n")
        return reply.startswith("pass")

    def run(name: str) -> list[bool]:
        return [passes_on(name, case) for case in boards[exercises[name]].tested]

    def run_timed(name: str) -> list[bool]:
        shapes = zip(boards[TIMED].timed, recorded_bench().exercises[TIMED].shapes, strict=True)
        return [passes_on(name, case, recorded.solutions[name].seconds) for case, recorded in shapes]

    with tempfile.TemporaryDirectory() as folder:
        children = {name: start(name) for name in names}
        try:
            loaded = {name: _reply(child, started + SECONDS) for name, child in children.items()}
            left = started + SECONDS - time.monotonic()
            with card_lock(), ThreadPoolExecutor(len(names)) as pool:  # the files share the card until one is timed
                deadline = time.monotonic() + left
                passes = [passed for results in pool.map(run, names) for passed in results]
                passes += [passed for name in names if exercises[name] == TIMED for passed in run_timed(name)]
        finally:
            for child in children.values():
                child.kill()
                child.wait()
    print(f"{sum(passes)} of {len(passes)} passed in {time.monotonic() - started:.0f} s")
    return 0 if all(passes) else 1


if __name__ == "__main__":
    sys.exit(serve(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main(sys.argv[1:]))
