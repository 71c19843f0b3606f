"""The `kernels` object through which Python reaches CUDA C++: `kernels.add(grid, block, args)`."""

from collections.abc import Sequence
from typing import Any, Protocol

from autograder.plan import Target
from autograder.planner.tensor_maps import MappedTensor, map_tensor


class Host(Protocol):
    """What implements `kernels` in this process: the planner's recorder, or a notebook."""

    @property
    def target(self) -> Target: ...

    def kernel(self, name: str) -> Any: ...


class Kernels:
    """`kernels.NAME` is the `__global__` function NAME, and `kernels["NAME<32>"]` an instance of a template."""

    _host: Host | None = None

    @property
    def target(self) -> Target:
        """The card that the launch is for, with its `sm_count`, `sm_warps` and `shared_limit`."""
        return self._require_host().target

    def tensor_map(
        self,
        tensor: Any,
        box: int | Sequence[int],
        *,
        swizzle: int = 0,
        fill: str = "zero",
        l2_promotion: int = 0,
        element: str | None = None,
        element_strides: Sequence[int] | None = None,
        interleave: int = 0,
    ) -> MappedTensor:
        """Make the argument for a `const __grid_constant__ CUtensorMap` parameter, to copy boxes of `tensor` by TMA.

        For a `const CUtensorMap*` parameter, pass one map or a list of them, and they are put in global memory.

        `box` is the shape of one copy, in the order of `tensor.shape`: (rows, columns) for a matrix. The kernel gives
        its coordinates the other way round, innermost first. `swizzle` is 0, 32, 64 or 128 bytes. `fill` is "zero" or
        "nan", for what lies beyond the tensor's edge. The rest are as in cuTensorMapEncodeTiled, in bytes.
        """
        options = {"swizzle": swizzle, "fill": fill, "l2_promotion": l2_promotion, "interleave": interleave}
        return map_tensor(tensor, box, element, element_strides, **options)

    def __getitem__(self, name: str) -> Any:
        return self._require_host().kernel(name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def _require_host(self) -> Host:
        if self._host is None:
            raise RuntimeError("`kernels` works in a notebook after its setup cell, and under `kernel-course check`")
        return self._host


kernels = Kernels()


def serve_kernels(host: Host) -> None:
    Kernels._host = host
