"""Execute an answer's Python. This runs in a forked child of the sandbox, and nowhere else."""

import builtins
import functools
import inspect
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from autograder import values
from autograder.answer import Answer
from autograder.findings import AnswerError, Finding, Site, fault
from autograder.plan import FILE_NAMES, Plan
from autograder.planner import stopwatch
from autograder.planner.kernels import serve_kernels
from autograder.planner.protocol import Arguments, CallRequest, Outline, PlanRequest, PythonRequest, Reply

# What any Python exercise may import, beside the packages that it names.
BASIC_IMPORTS = frozenset({
    "__future__", "bisect", "collections", "dataclasses", "enum", "fractions", "functools", "heapq", "itertools",
    "math", "operator", "struct", "typing",
})  # fmt: skip


def handle(request: PlanRequest | CallRequest) -> Reply:
    plans: list[list[Plan]] = []
    outlines: list[list[Outline]] = []
    results: list[str] = []
    refusals: dict[int, Finding] = {}
    finding = None
    save(request.answer)
    stopwatch.start()
    try:
        if isinstance(request, CallRequest):
            results.extend(_results(request, refusals))
        elif request.only_outlines:
            outlines.extend(_outlines(request))
        else:
            plans.extend(_plans(request))
    except BaseException as error:
        finding = finding_of(error)
    return Reply(plans=plans, outlines=outlines, values=results, refusals=refusals, finding=finding)


def save(answer: Answer) -> None:
    """Write the answer's Python to the working folder, where Triton reads a kernel's source."""
    Path(FILE_NAMES["python"]).write_text(answer.python, encoding="utf-8")


def python_function(request: PythonRequest) -> Callable[..., object]:
    """Run the answer's module, with only the imports that it is offered, and return its function."""
    return functools.partial(_call, _load(request, _import_only(request.imports)))


def _results(request: CallRequest, refusals: dict[int, Finding]) -> Iterator[str]:
    with stopwatch.paused():  # a driver's imports are not the answer's time
        driver = pkgutil.resolve_name(request.driver) if request.driver else None
    function = python_function(request)
    if driver:
        function = functools.partial(driver, function)
    for index, call in enumerate(request.calls):
        try:
            result = function(*values.loads(call))
        except ValueError as error:
            refusals[index] = finding_of(error)
            result = values.Raised("ValueError")
        yield values.dumps(result)


def _launcher(request: PlanRequest) -> Callable[..., object]:
    from autograder.planner import torch_card, triton_hooks  # imports torch, which Python exercises do without
    from autograder.planner.recorder import Recorder

    triton_hooks.aim_at(request.target)
    torch_card.aim_at(request.target)
    serve_kernels(Recorder(request.answer.cuda, request.target, 0))
    return functools.partial(_call, _load(request, builtins.__import__))


def _outlines(request: PlanRequest) -> Iterator[list[Outline]]:
    from autograder.planner import triton_hooks
    from autograder.planner.outliner import Outliner

    launcher = _launcher(request)
    for arguments in request.calls:
        serve_kernels(outliner := Outliner(request.target))
        with suppress(Exception), triton_hooks.recording(outliner):  # a plan will show whether it is a fault
            outliner.call(launcher, arguments)
        yield outliner.outlines


def _plans(request: PlanRequest) -> Iterator[list[Plan]]:
    from autograder.planner import triton_hooks
    from autograder.planner.recorder import Recorder

    launcher = _launcher(request)

    def record(arguments: Arguments, config_index: int, is_tuning: bool = False) -> tuple[Plan, Recorder]:
        recorder = Recorder(request.answer.cuda, request.target, config_index, is_tuning)
        serve_kernels(recorder)
        with triton_hooks.recording(recorder):
            return recorder.record(launcher, arguments), recorder

    kernels = set[str]()
    for arguments in request.calls:
        plan, recorder = record(arguments, 0)
        variants = [plan, *(record(arguments, index)[0] for index in range(1, recorder.config_count))]
        yield [*variants, record(arguments, 0, is_tuning=True)[0]] if recorder.tuned else variants
        kernels.update(launch.kernel.ptx for plan in variants for launch in plan.launches)
        if request.most_kernels and len(kernels) >= request.most_kernels:
            return


def _load(request: PlanRequest | PythonRequest, importer: Callable[..., ModuleType]) -> Callable[..., object]:
    path = Path(FILE_NAMES["python"]).absolute()
    module = sys.modules["answer"] = ModuleType("answer")
    vars(module).update(__file__=str(path), __builtins__={**vars(builtins), "__import__": importer})
    exec(compile(request.answer.python, path, "exec"), vars(module))
    function = getattr(module, request.function, None)
    if not callable(function):
        raise fault("python_error", f"The answer defines no function named `{request.function}`.")
    return function


def _call(function: Callable[..., object], *args: object) -> object:
    try:
        inspect.signature(function).bind(*args)
    except TypeError:
        message = f"The function is called with {len(args)} arguments, and its parameters do not fit them."
        raise fault("python_error", message, advice="Keep the `def` line that the exercise gave you.") from None
    return function(*args)


def _import_only(allowed: tuple[str, ...]) -> Callable[..., ModuleType]:
    def importer(name: str, *args: Any, **kwargs: Any) -> ModuleType:
        if name.partition(".")[0] not in BASIC_IMPORTS.union(allowed):
            offered = ", ".join((*allowed, "math"))
            raise fault("python_error", f"This exercise does without `{name}`. You can import {offered} and the like.")
        return builtins.__import__(name, *args, **kwargs)

    return importer


def finding_of(error: BaseException) -> Finding:
    """Return what went wrong, and on which line of the answer. A driver's `error.add_note` says what it was doing."""
    finding = _finding(error)
    advice = " ".join([*getattr(error, "__notes__", ()), finding.advice])[:2000].strip()
    return finding.model_copy(update={"advice": advice})


def _finding(error: BaseException) -> Finding:
    sites = answer_sites(traceback.extract_tb(error.__traceback__))
    if isinstance(error, AnswerError):
        return error.finding.model_copy(update={"sites": error.finding.sites or sites})
    if isinstance(error, stopwatch.OutOfTime):
        message = f"Your Python was still running after {stopwatch.PYTHON_SECONDS} seconds."
        return Finding(kind="timeout", message=message, sites=sites, advice="Look for a loop that never ends.")
    if isinstance(error, SyntaxError) and _is_answer(error.filename or ""):
        site = Site(part="python", line=error.lineno or 1, note=error.msg)
        return Finding(kind="compile_error", message="The Python has a syntax error.", sites=(site,))
    if isinstance(error, NotImplementedError) and not str(error):
        message = "The Python still raises NotImplementedError. Replace that line with your code."
        return Finding(kind="python_error", message=message, sites=sites)
    advice = ""
    if isinstance(error, NameError):
        advice = "An answer is checked by itself. Its cell must import or define every name that it uses."
    return Finding(kind="python_error", message=f"{type(error).__name__}: {error}"[:2000], sites=sites, advice=advice)


def answer_sites(stack: traceback.StackSummary) -> tuple[Site, ...]:
    """Return the innermost line of the answer, if the stack has one."""
    frames = [frame for frame in stack if _is_answer(frame.filename)]
    return tuple(Site(part="python", line=frame.lineno or 1) for frame in frames[-1:])


def _is_answer(filename: str) -> bool:
    return Path(filename) == Path(FILE_NAMES["python"]).absolute()
