"""The driver of an NVFP4 layer: it builds the answer's layers, and calls them on torch tensors for linear.referee."""

import ctypes
import gc
import io
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from autograder.exercises.drivers.processes import Line
from autograder.findings import AnswerError, Finding, fault


@torch.no_grad()
def drive(answer: Callable[..., Any], line: Line) -> None:
    layers = _Layers(answer, line)
    while True:
        method, *arguments = line.receive()
        line.send({"result": getattr(layers, method)(*arguments)})


class _Layers:
    """Its checks only put a fault into words, with the answer's line. The referee does not rely on them."""

    def __init__(self, answer: Callable[..., Any], line: Line) -> None:
        self._answer, self._line = answer, line
        self._layers: list[Any] = []
        self._dtype = torch.float32
        self._m = self._k = self._tokens = 0

    def build(self, weight: np.ndarray, bias: np.ndarray | None, dtype: str) -> None:
        self._dtype, (self._m, self._k) = getattr(torch, dtype), weight.shape
        layer = self._answer(self._tensor(weight), None if bias is None else self._tensor(bias), self._gemv)
        if not isinstance(layer, torch.nn.Module):
            raise fault("python_error", f"The function returns {_described(layer)}, and should return a Module.")
        self._layers.append(layer)

    def save(self) -> np.ndarray:
        torch.save(self._layers[-1].state_dict(), file := io.BytesIO())
        return np.frombuffer(file.getvalue(), np.uint8)

    def load(self, state: np.ndarray) -> None:
        self._layers[-1].load_state_dict(torch.load(io.BytesIO(state.tobytes()), weights_only=False))

    def forward(self, index: int, x: np.ndarray) -> Any:
        self._tokens = x[..., 0].size
        y = self._layers[index](given := self._tensor(x))
        if _described(y) != (right := _tensor_words(given.dtype, (*x.shape[:-1], self._m))):
            message = f"For x of shape {x.shape}, the layer returns {_described(y)}, not {right}."
            cause = "wrong_dtype" if getattr(y, "dtype", None) != given.dtype else "wrong_shape"
            raise AnswerError(Finding(kind="wrong_value", message=message, cause=cause))
        if not torch.equal(given, self._tensor(x)):
            raise fault("modified_input", "The layer changes `x`, which the model goes on to use.")
        return y.float().numpy()

    def tidy(self) -> None:
        """Give freed pages back to the system, so that they do not count against the layers."""
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)

    def tensor_bytes(self) -> int:
        """Of parameters, buffers and plain attributes. A view keeps the whole of its storage alive."""
        layer = self._layers[-1]
        attributes = [value for part in layer.modules() for value in vars(part).values() if torch.is_tensor(value)]
        storages = [tensor.untyped_storage() for tensor in (*layer.parameters(), *layer.buffers(), *attributes)]
        return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())

    def _tensor(self, array: np.ndarray) -> Any:
        return torch.tensor(array, dtype=self._dtype)

    def _gemv(self, a: Any, b: Any, sfa: Any, sfb: Any, alpha: Any) -> Any:
        """Refuses arguments on which a real kernel would compute nonsense or fault."""
        if self._tokens > 1:
            message = f"The layer calls `gemv` for an x of {self._tokens} tokens, which take the decoded weights."
            raise AnswerError(Finding(kind="wrong_value", message=message, cause="wrong_path"))
        m, k, given = self._m, self._k, (a, b, sfa, sfb, alpha)
        shapes = {"a": (1, m, k // 2), "b": (1, k // 2), "sfa": (1, m, k // 16), "sfb": (1, k // 16), "alpha": (1,)}
        for (name, shape), value in zip(shapes.items(), given, strict=True):
            if _described(value) != (right := _tensor_words(torch.float32 if name == "alpha" else torch.uint8, shape)):
                raise fault("python_error", f"`gemv` needs `{name}` to be {right}, and it is {_described(value)}.")
        self._line.send({"gemv": [tensor.numpy(force=True) for tensor in given]})
        return torch.from_numpy(self._line.receive())


def _tensor_words(dtype: Any, shape: tuple[int, ...]) -> str:
    return f"a {dtype} tensor of shape {tuple(shape)}"


def _described(value: Any) -> str:
    return _tensor_words(value.dtype, value.shape) if torch.is_tensor(value) else f"a {type(value).__name__}"
