"""Compile a kernel and run it on NumPy arrays."""

import numpy as np
import pytest

from autograder.devices.simulator import TARGET, Simulator
from autograder.findings import AnswerError
from autograder.plan import Buffer, Launch, Plan, Pointer, Scalar, TensorMap, TensorMapArray
from autograder.planner.nvrtc import compile_kernel


def dim3(size):
    return (*np.atleast_1d(size).tolist(), 1, 1)[:3]


def plan_for(kernel, grid, block, args, shared_mem=0, cluster=1, maps=None):
    """`args` maps names to arrays, Buffers, NumPy scalars or Python numbers (passed as int and float).

    An array that `maps` names is passed as a tensor map with those fields.
    """
    buffers, passed = {}, []
    for name, value in args.items():
        if isinstance(value, np.ndarray):
            value = Buffer(nbytes=value.nbytes, itemsize=value.itemsize)
        if isinstance(value, Buffer):
            buffers[name] = value
            passed.append(tensor_map(name, **maps[name]) if name in (maps or ()) else Pointer(buffer=name))
        else:
            convert = {int: np.int32, float: np.float32}.get(type(value), lambda scalar: scalar)
            passed.append(Scalar(data=convert(value).tobytes()))
    launch = Launch(
        kernel=kernel,
        grid=dim3(grid),
        block=dim3(block),
        args=tuple(passed),
        shared_mem=shared_mem,
        cluster=dim3(cluster),
    )
    return Plan(buffers=buffers, steps=(launch,))


def tensor_map(buffer, by_pointer=False, **fields):
    made = TensorMap(start=Pointer(buffer=buffer), **{"element_strides": [1] * len(fields["box"])} | fields)
    return TensorMapArray(maps=[made]) if by_pointer else made


def memory_of(args):
    return {name: value.reshape(-1).view(np.uint8) for name, value in args.items() if isinstance(value, np.ndarray)}


def cuda_kernel(source, name="k"):
    return compile_kernel(source, name, TARGET).kernel


def run(source, grid, block, shared_mem=0, **args):
    """Run the CUDA kernel `k`, with its arguments in the order given."""
    return Simulator().run(plan_for(cuda_kernel(source), grid, block, args, shared_mem), memory_of(args))


def finding(source, grid, block, shared_mem=0, **args):
    with pytest.raises(AnswerError) as caught:
        run(source, grid, block, shared_mem, **args)
    return caught.value.finding


def line_of(source, text):
    (line,) = [number for number, content in enumerate(source.split("\n"), 1) if text in content]
    return line


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)
