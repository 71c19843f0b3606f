"""Run a launcher on shape-only tensors and write down what it would have asked of the GPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from autograder.findings import BEYOND_LIMITS, AnswerError, fault
from autograder.plan import (
    MAX_SCRATCH_BYTES,
    MAX_STEPS,
    MAX_TABLE_BYTES,
    Buffer,
    Fill,
    Launch,
    Plan,
    Pointer,
    Result,
    Target,
    View,
)
from autograder.planner import stopwatch
from autograder.planner.addresses import Addresses
from autograder.planner.compile_cache import compile_kernel
from autograder.planner.launches import Geometry, cuda_launch
from autograder.planner.protocol import Arguments, TensorSpec
from autograder.timing import gathered

_ALLOCATES = {"empty", "empty_like", "empty_strided", "new_empty"}
_FILLS = {"zero_": 0, "zeros": 0, "zeros_like": 0, "new_zeros": 0, "ones": 1, "ones_like": 1, "new_ones": 1}
_FILLS_WITH_LAST_ARGUMENT = {"fill_", "copy_", "full", "full_like", "new_full"}
_LIKES = {"empty_like", "zeros_like", "ones_like", "full_like"}
_MAKES_A_TABLE = {"tensor", "as_tensor", "asarray", "arange", "linspace", "eye"}


class Recorder:
    """Implements `kernels` and Triton's launches for one call of a launcher, by recording them."""

    def __init__(self, cuda_source: str, target: Target, config_index: int, is_tuning: bool = False) -> None:
        self.target = target
        self.config_index = config_index  # which autotune config this plan takes
        self.config_count = 1
        self.is_tuning = is_tuning  # whether to record the trial runs of autotuned kernels too
        self.tuned: set[object] = set()  # each autotuned kernel with its keys, for which it is tuned once
        self._cuda_source = cuda_source
        self._names: dict[int, str] = {}
        self._tensors: list[torch.Tensor] = []  # kept alive, so that no storage's address is reused
        self._buffers: dict[str, Buffer] = {}
        self._steps: list[Launch | Fill] = []
        self._addresses = Addresses(self._buffer_of)

    def call(self, launcher: Callable[..., object], arguments: Arguments) -> object:
        values = {name: self._tensor(name, x) if isinstance(x, TensorSpec) else x for name, x in arguments.items()}
        with _CudaMeansMeta(self._addresses), _OnlyViewsAndFills(self):
            return launcher(*gathered(values).values())

    def record(self, launcher: Callable[..., object], arguments: Arguments) -> Plan:
        result = self.call(launcher, arguments)
        returned = tuple(map(self._result, result)) if isinstance(result, tuple | list) else self._result(result)
        plan = Plan(buffers=self._buffers, steps=tuple(self._steps), is_tuning=self.is_tuning, returned=returned)
        if not plan.launches:
            advice = "Start a kernel with kernels.NAME(grid, block, args), or in Triton with NAME[grid](...)."
            raise fault("no_launch", "The launcher returns without launching a kernel.", advice=advice)
        return plan

    def kernel(self, name: str) -> Callable[..., None]:
        with stopwatch.paused():
            compiled = compile_kernel(self._cuda_source, name, self.target)

        def launch(grid: object, block: object, args: object, shared_mem: int = 0, cluster: object = None) -> None:
            geometry = Geometry(grid, block, shared_mem, cluster)
            self.add(cuda_launch(compiled, geometry, args, self.locate, self.target))

        return launch

    def add(self, step: Launch | Fill) -> None:
        if len(self._steps) == MAX_STEPS:
            advice = "A launch costs microseconds. Let one grid cover the data, not a Python loop."
            message = f"The launcher makes more than {MAX_STEPS} launches."
            raise fault("launch_error", message, advice=advice, cause=BEYOND_LIMITS)
        if isinstance(step, Launch):
            step = step.model_copy(update={"args": tuple(map(self._addresses.resolved, step.args))})
        self._steps.append(step)

    def locate(self, value: object) -> tuple[Pointer, str] | None:
        if not isinstance(value, torch.Tensor):
            return None
        if not value.is_meta:
            advice = "Allocate it beside an argument: torch.empty(n, device=out.device)."
            raise fault("launch_error", "A kernel is given a tensor that lives on the CPU.", advice=advice)
        offset = value.storage_offset() * value.element_size()
        return Pointer(buffer=self._buffer_of(value), offset=offset), str(value.dtype).removeprefix("torch.")

    def fill(self, tensor: torch.Tensor, value: object) -> None:
        self._write(tensor, torch.full((1,), value, dtype=tensor.dtype))

    def upload(self, tensor: torch.Tensor, values: torch.Tensor) -> None:
        """Send a table that the launcher made on the CPU to its scratch."""
        if tensor.numel() * tensor.element_size() > MAX_TABLE_BYTES:
            message = f"The launcher sends a tensor of more than {MAX_TABLE_BYTES >> 20} MiB to the GPU."
            raise fault("launch_error", message, advice="Let a kernel compute it.", cause=BEYOND_LIMITS)
        located = self.locate(tensor)
        if located and not self._buffers[located[0].buffer].scratch:
            raise _torch_does_the_work("copy_")
        self._write(tensor, values.to(tensor.dtype).expand(tensor.shape))

    def _result(self, value: Any) -> Result:
        """Describe a tensor or a number that the launcher returns. Nothing else can leave the sandbox."""
        if _is_meta(value) and (located := self.locate(value)):
            return View(start=located[0], dtype=located[1], shape=tuple(value.shape), strides=value.stride())
        return value if isinstance(value, int | float) else None

    def _write(self, tensor: torch.Tensor, pattern: torch.Tensor) -> None:
        if not tensor.is_contiguous():
            raise fault("launch_error", "A launcher can fill only a contiguous tensor.")
        located, data = self.locate(tensor), pattern.contiguous().flatten().view(torch.uint8).numpy().tobytes()
        assert located is not None
        if data:
            nbytes = tensor.numel() * tensor.element_size()
            self.add(Fill(start=located[0], nbytes=nbytes, pattern=data, pointers=self._addresses.found_in(data)))

    def _buffer_of(self, tensor: torch.Tensor) -> str:
        return self._names.get(tensor.untyped_storage()._cdata) or self._new_scratch(tensor)

    def _tensor(self, name: str, spec: TensorSpec) -> torch.Tensor:
        tensor = torch.empty(spec.shape, dtype=getattr(torch, spec.dtype), device="meta")
        self._register(name, tensor, scratch=False)
        return tensor

    def _new_scratch(self, tensor: torch.Tensor) -> str:
        sizes = [buffer.nbytes for buffer in self._buffers.values() if buffer.scratch]
        if sum(sizes) + tensor.untyped_storage().nbytes() > MAX_SCRATCH_BYTES:
            message = f"The launcher allocates more than {MAX_SCRATCH_BYTES >> 20} MiB of scratch."
            raise fault("launch_error", message, cause=BEYOND_LIMITS)
        name = f"scratch#{len(sizes) + 1}"
        self._register(name, tensor, scratch=True)
        return name

    def _register(self, name: str, tensor: torch.Tensor, scratch: bool) -> None:
        storage = tensor.untyped_storage()
        self._tensors.append(tensor)
        self._names[storage._cdata] = name
        self._buffers[name] = Buffer(nbytes=storage.nbytes(), itemsize=tensor.element_size(), scratch=scratch)


class _CudaMeansMeta(TorchFunctionMode):
    """Lets a launcher say device="cuda", .cuda() or .data_ptr() on any machine."""

    def __init__(self, addresses: Addresses) -> None:
        super().__init__()
        self._addresses = addresses

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if str(kwargs.get("device")).startswith("cuda"):
            kwargs["device"] = "meta"
        name = getattr(func, "__name__", "")
        if name == "cuda":
            return args[0].to("meta")
        if name == "data_ptr" and args[0].is_meta:
            return self._addresses.of(args[0])
        if name == "pin_memory":  # which only makes a table's copy quicker, and needs a driver
            return args[0]
        kwargs.pop("pin_memory", None)
        if name == "to":
            args = [
                args[0],
                *("meta" if isinstance(x, str | torch.device) and "cuda" in str(x) else x for x in args[1:]),
            ]
        if name == "new_tensor" and args[0].is_meta:
            func, name, args, kwargs = (
                torch.tensor,
                "tensor",
                args[1:],
                {"dtype": args[0].dtype, "device": "meta"} | kwargs,
            )
        if name in _MAKES_A_TABLE and str(kwargs.get("device")) == "meta" and not any(map(_is_meta, args)):
            return func(*args, **kwargs | {"device": "cpu"}).to("meta")  # made on "meta", it would lose its values
        if getattr(getattr(func, "__self__", None), "__name__", "") == "is_cuda":
            return args[0].is_meta
        return func(*args, **kwargs)


class _OnlyViewsAndFills(TorchDispatchMode):
    """Allocation, views and fills belong to a launcher. Arithmetic belongs to its kernels."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend seconds importing its compiler

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name, is_view = func.overloadpacket.__name__, func.is_view
        tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor)]
        on_device = str(kwargs.get("device")) == "meta" or any(tensor.is_meta for tensor in tensors)
        if name in _LIKES and args[0].is_meta and args[0].is_contiguous() and not kwargs.get("memory_format"):
            func = _like
        if not on_device or is_view or name in _ALLOCATES:
            return func(*args, **kwargs)
        if name == "scalar_tensor":  # out[0] = 0 arrives as this, then as a fill_ or copy_ of its result
            return func(*args, **kwargs | {"device": torch.device("cpu")})
        if name == "_to_copy" and not args[0].is_meta:
            result = func(*args, **kwargs | {"memory_format": torch.contiguous_format})
            self._recorder.upload(result, args[0])
            return result
        if name == "copy_" and not args[1].is_meta and args[1].numel() > 1:
            self._recorder.upload(args[0], args[1])
            return args[0]
        value: object = _FILLS.get(name)
        if name in _FILLS_WITH_LAST_ARGUMENT:
            value = _constant(args[1] if name.endswith("_") else args[-1])
        if value is None:
            raise _torch_does_the_work(name)
        result = args[0] if name.endswith("_") else func(*args, **kwargs)
        self._recorder.fill(result, value)
        return result


def _like(tensor: torch.Tensor, *_: object, **options: Any) -> torch.Tensor:
    """Allocate as `empty_like` does. Torch's own imports sympy, which takes 0.4 s in every child of the sandbox."""
    return tensor.new_empty(tensor.shape, dtype=options.get("dtype"), device=options.get("device"))


def _torch_does_the_work(name: str) -> AnswerError:
    return fault(
        "no_launch",
        f"The launcher calls torch's `{name}`, so torch would do the work and not your kernel.",
        advice="A launcher sees shapes, never values. It may allocate, take views, fill, and launch kernels.",
    )


def _is_meta(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.is_meta


def _constant(value: Any) -> object:
    """Return a Python number, or None for a tensor whose value only the GPU would know."""
    if not isinstance(value, torch.Tensor):
        return value
    return value.item() if value.numel() == 1 and not value.is_meta else None
