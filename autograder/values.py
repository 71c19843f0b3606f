"""JSON for the values that Python exercises take and return: arrays, numbers, text, lists and dicts."""

import base64
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

_ARRAY, _RAISED = "__array__", "__raised__"
MALFORMED = (ValueError, TypeError, KeyError, OverflowError, RecursionError)  # what `loads` raises for forged text


@dataclass(frozen=True)
class Raised:
    """Stands for the result of a call that refused its arguments."""

    error: str

    def __repr__(self) -> str:
        return f"a raised {self.error}"


def dumps(value: object, indent: int | None = None) -> str:
    return json.dumps(value, default=_encode, indent=indent)


def loads(text: str) -> Any:
    return json.loads(text, object_hook=_decode)


def _encode(value: object) -> object:
    if isinstance(value, Raised):
        return {_RAISED: value.error}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {_ARRAY: base64.b64encode(value.tobytes()).decode(), "dtype": value.dtype.name, "shape": value.shape}
    raise TypeError(f"a {type(value).__name__} cannot be handed back: return numbers, lists, dicts or NumPy arrays")


def _decode(fields: dict[str, Any]) -> object:
    if _RAISED in fields:
        return Raised(fields[_RAISED])
    if _ARRAY not in fields:
        return fields
    if (dtype := np.dtype(str(fields["dtype"]))).kind not in "biuf":
        raise TypeError(f"an array of {dtype} cannot be handed back")
    return np.frombuffer(base64.b64decode(fields[_ARRAY]), dtype).reshape(fields["shape"]).copy()
