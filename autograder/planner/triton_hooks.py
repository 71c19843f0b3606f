"""Make Triton and Gluon compile for a named card, and record in place of launching. It patches their internals."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime import cache
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources, PTXASError
from triton.runtime.jit import JITFunction

from autograder.cards import BLACKWELL, HOPPER
from autograder.findings import COMPILER_FAILURE, AnswerError, Finding, Site, fault
from autograder.plan import MAX_THREADS, Kernel, Target
from autograder.planner import assembler, stopwatch, triton_arguments
from autograder.planner.gluon_features import require_features
from autograder.planner.launches import Geometry, make_launch
from autograder.planner.outliner import Outliner
from autograder.planner.protocol import MAX_CONFIGS
from autograder.planner.recorder import Recorder
from autograder.planner.torch_card import WARP_SIZE

_compile_only = JITFunction.run
_make_cubin = CUDABackend.make_cubin
_lower_gluon = CUDABackend.gluon_to_ttgir


class _StandInDriver:
    """Names the card to compile for. Nothing is ever launched through it."""

    def __init__(self, target: Target) -> None:
        self.utils = triton_arguments.StandInUtils(target)
        self._target = GPUTarget("cuda", target.arch, WARP_SIZE)

    def get_current_target(self) -> GPUTarget:
        return self._target

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return torch.device("meta")


class _Cache(cache.FileCacheManager):
    """Triton's own moves each new file from one folder to another, which Landlock forbids."""

    def put(self, data: object, filename: str, binary: bool = True) -> str:
        draft = Path(self.cache_dir, f"{filename}.{os.getpid()}")
        draft.write_bytes(data if isinstance(data, bytes) else str(data).encode())
        return str(draft.replace(draft.with_name(filename)))


def warm_up() -> None:
    """Do now, once, what Triton would do at the first launch in every forked child."""
    cache.triton_key = lambda: triton.__version__  # in place of a hash of its own 460 MB
    triton.knobs.cache.manager_class = _Cache
    import_module("triton.experimental.gluon.nvidia.hopper")
    backend = CUDABackend(GPUTarget("cuda", HOPPER, WARP_SIZE))
    backend.hash()
    backend.get_codegen_implementation(backend.parse_options({}))


def aim_at(target: Target) -> None:
    triton.runtime.driver.set_active(_StandInDriver(target))
    CUDABackend.make_cubin = _only_check if target.simulated else _assemble
    CUDABackend.gluon_to_ttgir = _check_and_lower


def _check_and_lower(backend: CUDABackend, module: Any, *rest: Any) -> Any:
    require_features(str(module), backend.target.arch)
    return _lower_gluon(backend, module, *rest)


def _only_check(backend: CUDABackend, ptx: str, *rest: Any) -> bytes:
    """Check the PTX with ptxas, inline assembly too, without making the cubin that the simulator does not need."""
    return b"" if assembler.is_well_formed(ptx, backend.target.arch) else _assemble(backend, ptx, *rest)


def _assemble(backend: CUDABackend, ptx: str, *rest: Any) -> bytes:
    """Make the cubin as Triton does, but trace an error to its line."""
    try:
        with redirect_stdout(io.StringIO()):  # where Triton would print all the PTX
            return bytes(_make_cubin(backend, ptx, *rest))
    except PTXASError as error:
        if finding := assembler.complaints(str(error), ptx, "python"):
            raise _SkippedConfigError(finding) from None
        raise


def _cubin(compiled: Any) -> bytes:
    """Return a kernel's cubin, assembling it now if the cache holds the kernel as compiled for the simulator."""
    options = compiled.metadata
    target = options.target
    return compiled.asm["cubin"] or _assemble(CUDABackend(target), compiled.asm["ptx"], {}, options, target.arch)


@contextmanager
def recording(recorder: Recorder) -> Iterator[None]:
    def run(function: JITFunction, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        if not isinstance(recorder, Outliner):
            return _record(recorder, function, args, kwargs, grid, warmup)
        values = _named(function, args, kwargs)
        if not warmup:
            recorder.note(function.__name__, grid(values) if callable(grid) else grid, values.values())
        return None

    def run_one_config(tuner: Autotuner, *args: Any, **kwargs: Any) -> Any:
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        configs = tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs
        if len(configs) > MAX_CONFIGS:
            raise fault("launch_error", f"triton.autotune has {len(configs)} configs; the limit is {MAX_CONFIGS}.")
        configs = _fitting(tuner, configs, args, kwargs)
        recorder.config_count = max(recorder.config_count, len(configs))
        key = (tuner, *(repr((tuner.nargs | kwargs).get(name)) for name in tuner.keys))
        if len(tuner.configs) > 1 and key not in recorder.tuned:
            recorder.tuned.add(key)
            if recorder.is_tuning:
                _record_trial_run(tuner, configs[-1], args, kwargs)
        return _run_config(tuner, configs[recorder.config_index % len(configs)], args, kwargs)

    with patch.object(JITFunction, "run", run), patch.object(Autotuner, "run", run_one_config):
        yield


def _fitting(tuner: Autotuner, configs: list[Any], args: Any, kwargs: Any) -> list[Any]:
    """Return the configs that Triton would try: not those too large for the card, or failing `tl.static_assert`."""
    fitting = []
    for config in configs:
        try:
            tuner.fn.run(*args, **kwargs | {"warmup": True}, **config.all_kwargs())
        except _SkippedConfigError:
            continue
        fitting.append(config)
    return fitting or configs[:1]  # whose launch says what is wrong


def _run_config(tuner: Autotuner, config: Any, args: Any, kwargs: Any) -> Any:
    if config.pre_hook is not None:
        config.pre_hook({**tuner.nargs, **kwargs, **config.all_kwargs()})
    return tuner.fn.run(*args, **kwargs, **config.all_kwargs())


def _record_trial_run(tuner: Autotuner, config: Any, args: Any, kwargs: Any) -> None:
    """Record one run in place of the many that time the configs, with a dummy for each argument Triton restores."""
    named = {**tuner.nargs, **kwargs, **config.all_kwargs()}
    stand_ins = {name: torch.zeros_like(named[name]) for name in tuner.restore_value}
    tuner.pre_hook(named, reset_only=not tuner.user_defined_pre_hook)  # Triton's own would also clone
    trial_args = [stand_ins.get(name, value) for name, value in tuner.nargs.items()]
    _run_config(tuner, config, trial_args, {name: stand_ins.get(name, value) for name, value in kwargs.items()})
    if tuner.user_defined_post_hook:
        tuner.post_hook(named, exception=None)
    tuner.pre_hook(named, reset_only=True)


class _SkippedConfigError(AnswerError):
    """A kernel that the autotuner would pass over."""


def _record(recorder: Recorder, function: JITFunction, args: Any, kwargs: Any, grid: Any, warmup: bool) -> Any:
    try:
        with stopwatch.paused():
            compiled = _compile_only(function, *args, grid=grid, warmup=True, **kwargs)
            cubin = b"" if recorder.target.simulated else _cubin(compiled)
    except CompileTimeAssertionFailure as error:
        raise _SkippedConfigError(_compile_error(function, error).finding) from None
    except CompilationError as error:
        raise _compile_error(function, error) from None
    except (OutOfResources, PTXASError) as error:
        raise _SkippedConfigError(Finding(kind="compile_error", message=str(error)[:2000])) from None
    except RuntimeError as error:
        if "PassManager" not in str(error):
            raise
        raise _compiler_failure(function, recorder.target) from None
    if warmup:
        if (
            compiled.metadata.shared > recorder.target.shared_limit
            or compiled.metadata.num_warps * WARP_SIZE > MAX_THREADS
        ):
            raise _SkippedConfigError(
                Finding(kind="launch_error", message="The kernel needs more than a block can have.")
            )
        return compiled
    values = _named(function, args, kwargs)
    grid = grid(values) if callable(grid) else grid
    if not isinstance(grid, tuple | list):
        raise fault("launch_error", f"The grid is {grid!r}; Triton wants a tuple, such as ({grid!r},).")
    metadata = compiled.metadata
    kernel = Kernel(
        name=function.__name__,
        entry=metadata.name,
        part="python",
        ptx=compiled.asm["ptx"],
        cubin=cubin,
    )
    bound = triton_arguments.bind(recorder, compiled, values, grid)
    cluster = metadata.num_ctas  # the blocks of one program, which lie along x
    blocks = (grid[0] * cluster, *grid[1:]) if grid else grid
    geometry = Geometry(blocks, metadata.num_warps * WARP_SIZE, metadata.shared, cluster)
    recorder.add(make_launch(kernel, geometry, bound, recorder.target))
    return compiled


def _named(function: JITFunction, args: Any, kwargs: Any) -> dict[str, Any]:
    defaults = {parameter.name: parameter.default for parameter in function.params if parameter.has_default}
    return defaults | dict(zip(function.arg_names, args, strict=False)) | dict(kwargs)


def _compiler_failure(kernel: JITFunction, target: Target) -> AnswerError:
    """Return the finding for a kernel on which one of the compiler's passes gives up, and names no line."""
    site = Site(part="python", line=kernel.starting_line_number, note="in this kernel")
    on_blackwell = "4 or 8 warps, a tile of at least 128 rows and, in a loop, the sums so far as its last argument"
    need = "a Blackwell card" if target.arch < BLACKWELL else on_blackwell
    for function in reversed(_functions_beside(kernel)) if target.arch <= BLACKWELL else ():
        for line, text in enumerate(function.raw_src, function.starting_line_number):
            if "dot_scaled(" in text.partition("#")[0]:
                site = Site(part="python", line=line, note=f"with FP8 scales, as in NVFP4, this needs {need}")
    message = f"Triton's compiler fails on this kernel for an sm_{target.arch} card."
    return fault("compile_error", message, site, cause=COMPILER_FAILURE)


def _functions_beside(kernel: JITFunction) -> list[JITFunction]:
    """Return a kernel, and then all of its module's Triton functions."""
    return [kernel, *(value for value in kernel.fn.__globals__.values() if isinstance(value, JITFunction))]


def _compile_error(kernel: JITFunction, error: CompilationError) -> AnswerError:
    """Return the finding for a compile error, at its innermost line in the answer.

    Triton chains one error for each function on the way down.
    """
    functions = {function.src: function for function in _functions_beside(kernel)}
    line, reason = kernel.starting_line_number, ""
    cause: BaseException | None = error
    while cause is not None:
        if not isinstance(cause, CompilationError):
            reason = f"{type(cause).__name__}: {cause}"
        else:
            reason = cause.error_message or reason
            if (function := functions.get(cause.src)) and hasattr(cause.node, "lineno"):
                decorator_lines = len(function.raw_src) - len(function.src.splitlines())
                line = function.starting_line_number + decorator_lines + cause.node.lineno - 1
        cause = cause.__cause__
    return fault("compile_error", "The Triton kernel does not compile.", Site(part="python", line=line, note=reason))
