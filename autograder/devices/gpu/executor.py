"""Carry out a launch plan with CuPy."""

import ctypes
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from autograder.devices.base import NAN_BYTE, Bytes, Memory
from autograder.devices.gpu.card import Card
from autograder.devices.gpu.driver_calls import cuda_launch_kernel, cuda_tensor_map
from autograder.devices.gpu.variables import Variable, hand_over, variables_of
from autograder.devices.simulator.parser import Declaration
from autograder.findings import Kind, fault
from autograder.plan import Argument, Dim3, Fill, Kernel, Launch, Plan, Pointer, Target, TensorMap, TensorMapArray

KERNEL_SECONDS = 10
GUARD_BYTES = 1 << 16  # of NaN on each side of a buffer: a stray read poisons the result, a stray write shows

_FAULTS: dict[int, tuple[Kind, str]] = {
    700: ("out_of_bounds", "A thread touched an illegal address."),
    710: ("assertion", "An assert in the kernel failed."),
    714: ("device_fault", "A thread overran its stack."),
    715: ("device_fault", "A thread executed an illegal instruction."),
    716: ("misaligned", "A thread used an address that is not a multiple of the size it loads or stores."),
    717: ("device_fault", "A thread used an address in the wrong kind of memory."),
    718: ("device_fault", "A thread jumped to an invalid address."),
    719: ("device_fault", "The GPU stopped the kernel."),
}
_NOT_READY = 600
_REFUSED_LAUNCH = (1, 701, 912)  # invalid value, out of resources, invalid cluster size


@cache
def card() -> Card:
    properties = runtime.getDeviceProperties(0)
    target = Target(
        arch=10 * properties["major"] + properties["minor"],
        sm_count=properties["multiProcessorCount"],
        shared_limit=properties["sharedMemPerBlockOptin"],
        simulated=False,
    )
    version = runtime.driverGetVersion()
    stream()  # creates the context now, so that a card that cannot be used is reported now
    return Card(
        name=properties["name"].decode(),
        target=target,
        l2_bytes=properties["l2CacheSize"],
        driver_cuda=f"{version // 1000}.{version % 1000 // 10}",
    )


@cache
def stream() -> Any:
    """Return the one stream on which everything in this process happens."""
    return cupy.cuda.Stream(non_blocking=True).use()


def run(plan: Plan, memory: Memory) -> dict[str, Bytes]:
    stream()
    _addressed_on_card.cache_clear()  # an earlier kernel may have changed them
    guard = np.full(GUARD_BYTES, NAN_BYTE, np.uint8)
    padded = {name: cupy.asarray(np.concatenate([guard, data, guard])) for name, data in memory.items()}
    with kernel_faults_as_findings():
        enqueue(plan, {name: array.data.ptr + GUARD_BYTES for name, array in padded.items()}, timed=False)
        wait()
    results = {}
    for name, array in padded.items():
        before, results[name], after = np.split(array.get(), [GUARD_BYTES, array.size - GUARD_BYTES])
        for side, band in (("before the start", before), ("past the end", after)):
            if (band != NAN_BYTE).any():
                raise fault("out_of_bounds", f"A thread writes {side} of `{name}`.")
    return results


def enqueue(plan: Plan, addresses: Mapping[str, int], timed: bool = True) -> None:
    """Queue a plan's steps on the stream.

    A `timed` plan does not restore arrays that are declared with their values, since those are seldom written.
    """
    latest: dict[Declaration, int] = {}
    for step in plan.steps:
        if isinstance(step, Fill):
            _fill(step, addresses)
        else:
            variables = [variable for variable in _load(step.kernel)[1] if not (timed and variable.may_be_a_table)]
            hand_over(variables, latest, stream().ptr)
            _launch(step, addresses)


def upload_addresses(plan: Plan, addresses: Mapping[str, int]) -> None:
    """Put a plan's tables and arrays of tensor maps on the card, which cannot happen while a graph is captured."""
    for fill in (fill for fill in plan.fills if fill.pointers):
        _table(fill, addresses)
    for arg in (arg for launch in plan.launches for arg in launch.args if isinstance(arg, TensorMapArray)):
        _argument(arg, addresses)


def wait() -> None:
    deadline = time.monotonic() + KERNEL_SECONDS
    while runtime.streamQuery(stream().ptr) == _NOT_READY:
        if time.monotonic() > deadline:
            advice = "Look for a loop that never ends, or a barrier that some threads never reach."
            raise fault("timeout", f"The kernel was still running after {KERNEL_SECONDS} seconds.", advice=advice)
        time.sleep(0.0001)
    stream().synchronize()  # raises the error that ended the kernel, if one did


@contextmanager
def kernel_faults_as_findings() -> Iterator[None]:
    """Turn the CUDA errors that only a kernel can cause into findings. The rest are faults of the grader's."""
    try:
        yield
    except (runtime.CUDARuntimeError, driver.CUDADriverError) as error:
        if error.status not in _FAULTS:
            raise
        kind, message = _FAULTS[error.status]
        raise fault(kind, message) from None


def _launch(launch: Launch, addresses: Mapping[str, int]) -> None:
    function, _ = _load(launch.kernel)
    try:
        if launch.shared_mem:
            attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.funcSetAttribute(function.ptr, attribute, launch.shared_mem)
        values = [_argument(arg, addresses) for arg in launch.args]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        geometry = launch.grid, launch.block, _cluster(launch), launch.shared_mem
        cuda_launch_kernel(_call_driver, ctypes.c_void_p(function.ptr), *geometry, stream().ptr, pointers)
    except driver.CUDADriverError as error:
        if error.status not in _REFUSED_LAUNCH:
            raise
        message = f"The GPU refuses to launch {launch.kernel.name} with blocks of {launch.block}: {error}."
        advice = "A block needs too many registers or too much shared memory"
        advice += ", or a cluster too many such blocks." if _cluster(launch) else "."
        raise fault("launch_error", message, advice=advice) from None


def _cluster(launch: Launch) -> Dim3 | None:
    """Return the cluster size to launch with, or None. A kernel with `__cluster_dims__` needs one, even of 1 block."""
    is_declared = launch.kernel.part == "cuda" and _declares_clusters(launch.kernel.ptx)
    return launch.cluster if is_declared or launch.cluster != (1, 1, 1) else None


@lru_cache(maxsize=1024)
def _declares_clusters(ptx: str) -> bool:
    return ".explicitcluster" in ptx


def _argument(arg: Argument, addresses: Mapping[str, int]) -> Any:
    """Encode a kernel's argument. A tensor map holds its buffer's address, so each set of buffers gets its own."""
    if isinstance(arg, TensorMap):
        return cuda_tensor_map(_call_driver, addresses[arg.start.buffer] + arg.start.offset, arg)
    if isinstance(arg, TensorMapArray):
        return ctypes.c_uint64(_addressed_on_card(b"".join(bytes(_argument(x, addresses)) for x in arg.maps)).data.ptr)
    if isinstance(arg, Pointer):
        return ctypes.c_uint64(addresses[arg.buffer] + arg.offset)
    return ctypes.create_string_buffer(arg.data, len(arg.data))


def _call_driver(function: str, *args: object) -> None:
    if status := getattr(_driver_library(), function)(*args):
        raise driver.CUDADriverError(status)


@cache
def _driver_library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _fill(fill: Fill, addresses: Mapping[str, int]) -> None:
    address = addresses[fill.start.buffer] + fill.start.offset
    if len(set(fill.pattern)) == 1 and not fill.pointers:
        runtime.memsetAsync(address, fill.pattern[0], fill.nbytes, stream().ptr)
        return
    if len(fill.pattern) == fill.nbytes or fill.pointers:
        table = _table(fill, addresses).data.ptr
        runtime.memcpyAsync(address, table, fill.nbytes, runtime.memcpyDeviceToDevice, stream().ptr)
        return
    value = np.frombuffer(fill.pattern, f"u{len(fill.pattern)}")[0]
    start = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, fill.nbytes, None, 0), 0)
    cupy.ndarray(fill.nbytes // value.itemsize, value.dtype, start).fill(value)


def _table(fill: Fill, addresses: Mapping[str, int]) -> Any:
    """Return all of a fill's bytes, on the card. With pointers in it, each set of buffers gets its own."""
    if not fill.pointers:
        return _on_card(fill.pattern)
    pattern = fill.with_addresses(lambda pointer: addresses[pointer.buffer] + pointer.offset)
    return _addressed_on_card((pattern * -(-fill.nbytes // len(pattern)))[: fill.nbytes])


@lru_cache(maxsize=1024)
def _on_card(table: bytes) -> Any:
    """Upload a table once and keep it, since a captured graph copies from it at every replay."""
    return cupy.asarray(np.frombuffer(table, np.uint8))


@cache
def _addressed_on_card(data: bytes) -> Any:
    """Upload tensor maps or a table of pointers. None is evicted, since a graph holds one for each set of buffers."""
    return cupy.asarray(np.frombuffer(data, np.uint8))


@lru_cache(maxsize=1024)
def _load(kernel: Kernel) -> tuple[Any, list[Variable]]:
    module = cupy.cuda.Module()
    module.load(kernel.cubin)
    return module.get_function(kernel.entry), variables_of(kernel, module, stream().ptr)
