"""The B200's tensor-core instructions. `tensor_memory` holds the memory that they use."""

from autograder.devices.simulator.instructions.tcgen05 import allocation, copy, mma, pipeline, registers  # noqa: F401
