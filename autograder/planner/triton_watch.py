"""A debug build of a Triton kernel, in which each named tensor passes through instructions that a trace can find.

`watched` adds a call to `watch` beside each statement. For each element, `watch` emits a `lop3` that copies the
element's flat index, and one for each word of its value. Their third operand is a tag, which a comment explains.
"""

import ast
import json
import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

_NAME = "_kernel_course_watch"
_COMMENT = re.compile(r"// watch (\d+) (.*)")


class Watch(NamedTuple):
    function: str
    name: str  # empty where only the line is marked
    line: int
    dtype: str  # as Triton writes it: fp32, or pointer<fp16>
    shape: list[int]


def watched(source: str) -> str:
    """Return the source with the calls added, each on the line that it is about."""
    lines = [bytearray(line.encode()) for line in source.split("\n")]
    kernels = (
        node
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FunctionDef) and any("jit" in ast.unparse(each) for each in node.decorator_list)
    )
    for line, column, text in sorted((edit for kernel in kernels for edit in _edits(kernel)), reverse=True):
        lines[line - 1][column:column] = text.encode()
    return b"\n".join(lines).decode() + f"\nfrom {__name__} import watch as {_NAME}\n"


def watches_in(ptx: str) -> dict[int, Watch]:
    """Return what each tag in a debug build stands for."""
    return {int(tag): Watch(*json.loads(text)) for tag, text in set(_COMMENT.findall(ptx))}


def _edits(kernel: ast.FunctionDef) -> Iterator[tuple[int, int, str]]:
    def calls(names: list[str], line: int) -> str:
        return "; ".join(f"{_NAME}({name}, {kernel.name!r}, {name!r}, {line})" for name in names)

    for node in ast.walk(kernel):
        if isinstance(node, ast.FunctionDef | ast.For):
            names = [each.arg for each in node.args.args] if isinstance(node, ast.FunctionDef) else _bound(node.target)
            first = next((each for each in node.body if not isinstance(getattr(each, "value", 0), ast.Constant)), None)
            if names and first and not hasattr(first, "body"):
                yield first.lineno, first.col_offset, calls(names, node.lineno) + "; "
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if names := [name for target in targets for name in _bound(target)]:
                yield node.end_lineno or 0, node.end_col_offset or 0, "; " + calls(names, node.lineno)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            yield node.end_lineno or 0, node.end_col_offset or 0, f"; {_NAME}(0, {kernel.name!r}, '', {node.lineno})"


def _bound(target: ast.expr) -> list[str]:
    names = (node for node in ast.walk(target) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return [node.id for node in names if node.id != "_"]


def watch(value: Any, function: Any, name: Any, line: Any, _semantic: Any = None) -> None:
    """Emit the instructions for a value, or for its line alone if it is no tensor. Triton calls this as it compiles."""
    from triton.language import core as tl

    label = name.value
    if label and isinstance(value, tl.constexpr):
        return
    if not isinstance(value, tl.tensor) or (value.dtype.is_ptr() and value.dtype.element_ty.is_block()):
        value, label = _semantic.to_tensor(0), ""
    shape = [int(size) for size in value.shape]
    text = json.dumps(Watch(function.value, label, line.value, str(value.dtype), shape))
    tag, words = zlib.crc32(text.encode()) >> 1, [_flat_index(value, shape, _semantic), *_words(value, _semantic)]
    copies = (f"lop3.b32 ${slot}, ${slot + len(words)}, {tag}, {slot}, 0xF0;" for slot in range(len(words)))
    constraints = ",".join(["=r"] * len(words) + ["r"] * len(words))
    assembly = "\n".join([f"// watch {tag} {text}", *copies])
    tl.inline_asm_elementwise(assembly, constraints, words, [tl.uint32] * len(words), False, 1, _semantic=_semantic)


watch.__triton_builtin__ = True  # type: ignore[attr-defined]


def _words(value: Any, semantic: Any) -> list[Any]:
    """Return a tensor's bits as one tensor of 32-bit words, or two."""
    from triton.language import core as tl

    if value.dtype.is_ptr():
        value = semantic.cast(value, tl.uint64)
    elif not value.dtype.is_bool():
        value = semantic.bitcast(value, getattr(tl, f"uint{value.dtype.primitive_bitwidth}"))
    parts = [value, semantic.lshr(value, _like(value, 32, semantic))] if value.dtype == tl.uint64 else [value]
    return [semantic.cast(part, tl.uint32) for part in parts]


def _like(tensor: Any, number: int, semantic: Any) -> Any:
    return semantic.broadcast_impl_value(semantic.scalar_constant(number, tensor.dtype), tensor)[0]


def _flat_index(value: Any, shape: list[int], semantic: Any) -> Any:
    index = semantic.to_tensor(0)
    for axis, size in enumerate(shape):
        others = [other for other in range(len(shape)) if other != axis]
        if (layout := getattr(value.type, "layout", None)) is None:
            along = semantic.arange(0, size)
        else:  # Gluon's tensors name their layouts
            from triton.experimental.gluon.language import AutoLayout, SliceLayout

            for other in () if isinstance(layout, AutoLayout) else reversed(others):
                layout = SliceLayout(other, layout)
            along = semantic.arange(0, size, layout)
        for other in others:
            along = semantic.expand_dims(along, other)
        index = semantic.add(semantic.mul(index, size, False), along, False)
    return index
