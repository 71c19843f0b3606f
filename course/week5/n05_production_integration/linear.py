"""The referee of an NVFP4 layer. It computes each GEMV itself, carries the saved state, and weighs the layer."""

from statistics import median
from typing import Any, Literal

import numpy as np

from autograder.exercises.cases import Draw
from autograder.exercises.drivers.fouls import Foul, fouls_fail
from autograder.exercises.drivers.processes import Process, Start
from course.common import nvfp4

WEIGHED_SHAPE = (256, 1024)  # large enough that a layer's small tables do not count
WEIGHED_LAYERS = 4  # the first also makes torch's caches, so it is not measured
ARCHIVE_BYTES = 4 << 10  # of a saved state that are not its tensors
OBJECT_BYTES = 128 << 10  # of a process's growth with each layer that are Python's objects, and whole pages
# The four values in each pair of bytes. A model has 106 million to look up for each token, and this is quickest.
_FOURS = nvfp4.E2M1_VALUES[np.arange(1 << 16)[:, None] >> np.arange(0, 16, 4) & 15]


def stand_in_gemv(a: Any, b: Any, sfa: Any, sfb: Any, alpha: Any) -> Any:
    """What day 18's kernel computes, by NumPy on the CPU: FP32 sums, times alpha, rounded once to FP16."""
    sums = _sums(*(tensor.contiguous().cpu().numpy() for tensor in (a, b, sfa, sfb)))
    return (alpha.new_tensor(sums) * alpha[:, None]).half()


def _sums(a: np.ndarray, b: np.ndarray, sfa: np.ndarray, sfb: np.ndarray) -> Any:
    values = np.take(_FOURS, a.view("<u2"), axis=0).reshape(*sfa.shape, nvfp4.BLOCK)
    groups = np.einsum("lmgi,lgi->lmg", values, nvfp4.decoded(b, sfb).reshape(*sfb.shape, nvfp4.BLOCK))
    return (groups * np.take(nvfp4.E4M3_VALUES, sfa)).sum(axis=-1)


@fouls_fail()
def referee(start: Start, weight: np.ndarray, bias: np.ndarray | None, x: np.ndarray, dtype: str) -> dict[str, Any]:
    """Run a layer on x, and a copy that another process makes from its state alone. The plainest cases also weigh."""
    maker, copier = (_Layers(process) for process in start(2))
    maker.build(weight, bias, dtype)
    state = maker.ask(np.ndarray, "save")  # before it has seen x
    y = maker.forward(0, x)
    record = {"y": y, "calls": len(maker.gemv_sums), "gemv_sums": maker.gemv_sums[-1] if maker.gemv_sums else None}
    copier.build(0 * weight, None if bias is None else 0 * bias, dtype)
    copier.ask(None, "load", state)
    record |= {"restored": bool(np.allclose(copier.forward(0, x), y, equal_nan=True)), "bits": 0.0}
    if bias is None and dtype == "float32" and x[..., 0].size > 1:
        rng = np.random.default_rng(np.frombuffer(weight.tobytes(), np.uint32))  # so the case's seed decides
        bits, exact, restored = _weigh(maker, copier, Draw(rng, "normal"))
        record |= {"bits": bits, "exact": exact, "restored": record["restored"] and restored}
    return record


def _weigh(maker: "_Layers", copier: "_Layers", draw: Draw) -> tuple[float, bool, bool]:
    """Return the bits that a large layer holds for each weight, and whether it and its copy give the right results.

    The size is the largest of three: the saved state, the process's growth, and the tensors as the driver adds them
    up. The last is exact, and the only one that an answer could falsify.
    """
    weights, sizes = [_exact_weights(draw) for _ in range(WEIGHED_LAYERS)], []
    for weight in weights:
        maker.build(weight, None, "float32")
        maker.forward(-1, draw(2, WEIGHED_SHAPE[1]))
        maker.ask(None, "tidy")
        sizes.append(maker.process.memory.own_bytes())
    tensors, state = maker.ask(int, "tensor_bytes"), maker.ask(np.ndarray, "save")
    nbytes = max(state.nbytes - ARCHIVE_BYTES, median(np.diff(sizes).tolist()) - OBJECT_BYTES, tensors)
    copier.build(0 * weights[-1], None, "float32")
    copier.ask(None, "load", state)

    def is_right(layers: _Layers, index: int) -> bool:
        x = draw(2, WEIGHED_SHAPE[1])
        right = x @ weights[index].T
        return bool(np.abs(layers.forward(index, x) - right).max() <= 2e-3 * np.abs(right).max())

    exact = all(is_right(maker, index) for index in range(-WEIGHED_LAYERS, 0))
    return 8 * min(nbytes, 1 << 40) / weights[0].size, exact, is_right(copier, -1)


def _exact_weights(draw: Draw) -> np.ndarray:
    """Random weights that NVFP4 holds without rounding: each group has a 6, and one has the scale 448."""
    codes, scales = nvfp4.draw_codes(draw, *WEIGHED_SHAPE), nvfp4.draw_scales(draw, *WEIGHED_SHAPE, low=32, high=448)
    codes[:, :: nvfp4.BLOCK // 2] |= 7
    scales[0, 0] = 0x7E
    return nvfp4.decoded(codes, scales) * np.float32(2**-12)


class _Layers:
    """The layers in one process. `gemv_sums` has the sums of each GEMV that they asked for."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.gemv_sums: list[np.ndarray] = []
        self._m = self._k = 0

    def build(self, weight: np.ndarray, bias: np.ndarray | None, dtype: str) -> None:
        self._m, self._k = weight.shape
        self.ask(None, "build", weight, bias, dtype)

    def forward(self, index: int, x: np.ndarray) -> np.ndarray:
        y: np.ndarray = self.ask(np.ndarray, "forward", index, x)
        if y.shape != (shape := (*x.shape[:-1], self._m)):
            raise Foul("wrong_shape", f"The output has the shape {y.shape}, and should have {shape}.")
        return y

    def ask(self, kind: Any, *request: object) -> Any:
        """Have the driver call one of its methods, and compute the GEMVs that the layer wants meanwhile."""
        self.process.send(request)
        replies = dict[Literal["result"], kind] | dict[Literal["gemv"], list[np.ndarray]]
        while "result" not in (reply := self.process.receive(replies)):
            self.process.send(self._gemv(reply.get("gemv", [])))
        return reply["result"]

    def _gemv(self, arrays: list[np.ndarray]) -> Any:
        m, k = self._m, self._k
        operands = [(np.uint8, shape) for shape in ((1, m, k // 2), (1, k // 2), (1, m, k // 16), (1, k // 16))]
        if [(array.dtype, array.shape) for array in arrays] != [*operands, (np.float32, (1,))]:
            raise Foul("wrong_shape", "`gemv` is given arguments of other types or shapes than it takes.")
        with np.errstate(all="ignore"):
            self.gemv_sums.append(sums := _sums(*arrays[:4]))
            return (sums * arrays[4]).astype(np.float16)
