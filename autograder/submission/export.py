"""Join an answer, the `kernels` object and a board's adapter into one file. The answer is parsed, never run."""

import ast
import io
import re
import sys
import tokenize
from itertools import accumulate
from pathlib import Path

from autograder.answer import Answer
from autograder.course import CourseError
from autograder.devices.gpu import driver_calls
from autograder.planner.headers import headers_for
from autograder.planner.nvrtc import without_host_code
from autograder.submission.boards import Board

# The server forbids work on other CUDA streams, by refusing any file with this word in it.
REFUSED_WORD = re.compile("stream", re.IGNORECASE)
IN_ITS_PLACE = "flow"
AVAILABLE = {*sys.stdlib_module_names, "torch", "triton"}
_RUNTIME = (Path(driver_calls.__file__), Path(__file__).with_name("runtime.py"))
_SPACED_ROWS = (Path(__file__).with_name("spaced_loads.py"), Path(__file__).with_name("spaced_rows.py"))
_COURSE_IMPORT = re.compile(r"^from autograder\S* import (?:\([^)]*\)|.*)\n\n?", re.MULTILINE)
# The course's planner gives a kernel its scratch. Triton itself needs to be told how.
_ALLOCATOR = (
    'import triton\n\ntriton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.uint8, device="cuda"))'
)
_CPP_STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'|(//[^\n]*|/\*.*?\*/)', re.DOTALL)


def export(exercise_id: str, answer: Answer, board: Board, gpu: str) -> str:
    cuda = _accepted(
        "CUDA C++", _CPP_STRING_OR_COMMENT.sub(_reworded_comment, without_host_code(answer.cuda, answer.python))
    )
    futures, python, uses_kernels = _without_the_course(_accepted("Python", _reworded_python(answer.python)))
    sections = [
        f"#!POPCORN leaderboard {board.name}\n#!POPCORN gpu {gpu}\n"
        f"# Written by `kernel-course submission {exercise_id}`.\n\n{futures}import torch"
    ]
    if uses_kernels:
        listed = "".join(f"    {name!r}: {_literal(text)},\n" for name, text in headers_for(cuda).items())
        modules = _RUNTIME + _SPACED_ROWS if board.has_spaced_rows else _RUNTIME
        kind = "_KernelsOnSpacedRows" if board.has_spaced_rows else "_ExportedKernels"
        sections += [
            f"# ---- Your CUDA C++ ----\n\n_CUDA_SOURCE = {_literal(cuda)}",
            "# ---- The course's `kernels` object ----\n\n" + "\n\n".join(map(_code_of, modules)),
            f"_CUDA_HEADERS = {{\n{listed}}}\n_KERNELS = {kind}(_CUDA_SOURCE, _CUDA_HEADERS)",
        ]
    if "make_tensor_descriptor" in python:
        sections.append(f"# ---- Memory for the descriptors that kernels make ----\n\n{_ALLOCATOR}")
    sections += [
        f"# ---- Your Python ----\n\n{python.strip()}",
        f"# ---- What the leaderboard calls ----\n\n{board.adapter.format(launcher=exercise_id)}",
    ]
    return "\n\n\n".join(section.rstrip() for section in sections) + "\n"


def _code_of(module: Path) -> str:
    """Return a module's text without its docstring and its imports from the course."""
    return _COURSE_IMPORT.sub("", module.read_text(encoding="utf-8").split('"""\n\n', 1)[1])


def _literal(text: str) -> str:
    """Return a Python literal for `text`, with its lines kept as lines."""
    if "\n" not in text.strip() or "'''" in text or not text.replace("\n", "").replace("\t", "").isprintable():
        return repr(text)
    return f"r'''{text.rstrip()}\n'''"


def _reworded_comment(match: re.Match[str]) -> str:
    return REFUSED_WORD.sub(IN_ITS_PLACE, match[0]) if match[1] else match[0]


def _reworded_python(source: str) -> str:
    """Replace the refused word in comments and docstrings, which leaves the program as it was."""
    docstrings = {
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    }
    starts = [0, 0, *accumulate(len(line) for line in io.StringIO(source))]  # by line number
    for token in reversed(list(tokenize.generate_tokens(io.StringIO(source).readline))):
        alone = token.line.lstrip().startswith(token.string)
        if token.type == tokenize.COMMENT or (token.type == tokenize.STRING and token.start[0] in docstrings and alone):
            start, end = (starts[line] + column for line, column in (token.start, token.end))
            source = source[:start] + REFUSED_WORD.sub(IN_ITS_PLACE, token.string) + source[end:]
    return source


def _accepted(language: str, source: str) -> str:
    for number, line in enumerate(source.split("\n"), start=1):
        if REFUSED_WORD.search(line):
            raise CourseError(
                f'GPU MODE refuses a file that contains "{REFUSED_WORD.pattern}", and line {number} of your {language} '
                f"has it outside a comment:\n    {line.strip()}\nRename it, or take it out."
            )
    return source


def _without_the_course(source: str) -> tuple[str, str, bool]:
    """Remove the course's imports. Return the `__future__` imports, the rest, and whether it imports `kernels`."""
    lines = source.encode().split(b"\n")  # ast counts columns in bytes
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Import | ast.ImportFrom)]
    futures, uses_kernels = "", False
    for node in sorted(imports, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        names = [alias.name for alias in node.names]
        modules = [node.module or "."] if isinstance(node, ast.ImportFrom) else names
        if modules == ["autograder"] and names == ["kernels"]:
            uses_kernels, replacement = True, f"{node.names[0].asname or 'kernels'} = _KERNELS"
        elif modules == ["__future__"]:
            futures, replacement = f"{ast.unparse(node)}\n{futures}", "pass"
        elif all(module.partition(".")[0] in AVAILABLE for module in modules):
            continue
        else:
            raise CourseError(
                f"Line {node.lineno} of your Python has `{ast.unparse(node)}`. A submission can import only torch, "
                "Triton and the standard library, besides `from autograder import kernels`."
            )
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        before, after = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
        lines[first : last + 1] = [before + replacement.encode() + after]
    return futures, b"\n".join(lines).decode(), uses_kernels
