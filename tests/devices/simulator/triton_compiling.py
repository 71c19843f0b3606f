"""Compile a Triton kernel to PTX, with no GPU, and run it on NumPy arrays."""

import inspect
from functools import cache
from pathlib import Path

import numpy as np
import triton
from simulator.simulating import dim3, memory_of, plan_for
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource

from autograder.devices.simulator import TARGET, Simulator
from autograder.plan import FILE_NAMES, Buffer, Kernel

ELEMENTS = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "int32": "i32", "int8": "i8", "uint8": "u8"}
ELEMENTS["float8_e4m3fn"] = "fp8e4nv"


@cache
def _compile(function, signature, constants, aligned, options, target):
    reader = GluonASTSource if function.is_gluon() else ASTSource
    source = reader(function, dict(signature), dict(constants), {(i,): [["tt.divisibility", 16]] for i in aligned})
    compiled = triton.compile(source, target=GPUTarget("cuda", target.arch, 32), options=dict(options))
    # The planner compiles an answer from a file of this name.
    ptx = compiled.asm["ptx"].replace(Path(inspect.getfile(function.fn)).name, FILE_NAMES["python"])
    name = compiled.metadata.name
    cubin = b"" if target.simulated else compiled.asm["cubin"]
    return Kernel(name=name, entry=name, part="python", ptx=ptx, cubin=cubin), compiled.metadata


def triton_plan(function, grid, args, options=None, target=TARGET):
    """Arguments in capitals are constexpr. As in a real launch, multiples of 16 are declared to be so."""
    constants = {name: value for name, value in args.items() if name.isupper()}
    passed = {name: value for name, value in args.items() if name not in constants}
    signature, aligned = {}, []
    for position, (name, value) in enumerate(passed.items()):
        is_array = isinstance(value, np.ndarray)
        signature[name] = f"*{ELEMENTS[value.dtype.name]}" if is_array else "i32"
        if is_array or value % 16 == 0:
            aligned.append(position)
    signature |= dict.fromkeys(constants, "constexpr")
    chosen = tuple((options or {}).items())
    kernel, metadata = _compile(
        function, tuple(signature.items()), tuple(constants.items()), tuple(aligned), chosen, target
    )
    passed |= {"global_scratch": np.uint64(0), "profile_scratch": np.uint64(0)}
    first, *others = dim3(grid)
    grid = first * metadata.num_ctas, *others
    if nbytes := metadata.global_scratch_size * int(np.prod(grid)):  # where the kernel makes its tensor maps
        passed["global_scratch"] = Buffer(nbytes=nbytes, itemsize=1, scratch=True)
    return plan_for(kernel, grid, 32 * metadata.num_warps, passed, metadata.shared, metadata.num_ctas)


def run_triton(function, grid, options=None, **args):
    return Simulator().run(triton_plan(function, grid, args, options), memory_of(args))
