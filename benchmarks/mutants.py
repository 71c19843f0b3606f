"""Mutants of every portable rung and right answer: one small change each, many of which show only at scale."""

import ast
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass

from proof_files import COURSE, attempts

from autograder.answer import Answer
from autograder.devices.simulator import TARGET
from autograder.exercises import all_exercises
from autograder.judge.bench import rungs, runs_on

Rule = tuple[str, str]  # a pattern, and what takes the place of one match

SLOW_ORACLES = ("flash_attention", "quantized_decode", "nvfp4_dual", "nvfp4_gemm", "nvfp4_grouped")  # minutes a shape
AT_SCALE: dict[str, list[Rule]] = {
    "cuda": [
        (r"\b(?:int|size_t|long long|unsigned)(?= \w+ = )", "short"),
        (r"\b(?:int|size_t|long long|unsigned)(?= \w+ = )", "unsigned short"),
        (r"\b(?:int|size_t|long long|unsigned)(?= \w+ = )", "unsigned char"),
        (r"\(size_t\)", "(unsigned short)"),
        (r"blockIdx\.[xyz]", r"(\g<0> % 512)"),
        (r"blockIdx\.[xyz]", r"(\g<0> & 15)"),
        (r"gridDim\.[xyz]", r"(\g<0> + 1)"),
        (r"gridDim\.[xyz]", r"min(\g<0>, 256u)"),
        (r"(for \([^;]*; \w+ < )([a-z]\w*);", r"\1min((long long)\2, 2048ll);"),
        (r"(for \([^;]*;[^;]*; \w+ \+= )([^)]*)\)", r"\g<1>2 * (\2))"),
        (r"__sync(?:threads|warp)\(\);", ";"),
    ],
    "triton": [
        (r"tl\.program_id\((?:axis=)?\d\)", r"(\g<0> % 512)"),
        (r"tl\.program_id\((?:axis=)?\d\)", r"(\g<0> & 15)"),
        (r"tl\.num_programs\(\d\)", r"(\g<0> + 1)"),
        (r"tl\.int64", "tl.int16"),
        (r"(range\(0, )([a-z]\w*),", r"\1tl.minimum(\2, 2048),"),
        (r"(?m)^(    \w+ = )(.*tl\.arange.*?)(  #.*)?$", r"\1(\2).to(tl.int16).to(tl.int32)"),
        (r"(?:tl\.minimum|\bmin)\(([^(),]+), ([^(),]+)\)", r"(\2)"),
        (r"(?:tl|triton)\.cdiv\((\w+), (\w+)\)", r"max(\1 // \2, 1)"),
    ],
}
ANYWHERE: list[Rule] = [
    (" < ", " <= "),
    (" >= ", " > "),
    (r" \+ ", " - "),
    (r" \+= ", " = "),
    (" && ", " || "),
    (" % ", " / "),
    (r" - 1\b", ""),
    (r"(?<=Idx\.)x", "y"),
    (r"(?<=[*/%+] )(\d+)\b(?!\.)", r"(\1 + 1)"),
    (r" \* ([mnk])\b", r" * (\1 + 1)"),
]
GRID_CAPS = (64, 1024, 65535)
_CAPPING = """

def capped(grid, axis, cap):
    if callable(grid):
        return lambda meta: capped(grid(meta), axis, cap)
    sizes = list(grid) if isinstance(grid, tuple | list) else [grid]
    sizes[axis % len(sizes)] = min(sizes[axis % len(sizes)], cap)
    return tuple(sizes)
"""


@dataclass(frozen=True)
class Mutant:
    exercise_id: str
    name: str
    answer: Answer


def originals() -> Iterator[Mutant]:
    for exercise in all_exercises().values():
        if (
            exercise.language != "python"
            and exercise.min_arch <= TARGET.arch
            and not exercise.id.startswith(SLOW_ORACLES)
        ):
            portable = (name for name in rungs(COURSE, exercise.id) if runs_on(name, TARGET))
            yield from (Mutant(exercise.id, name, COURSE.solution(name)) for name in portable)
            yield from (Mutant(exercise.id, str(each), each.answer) for each in attempts("right", exercise.id))


def mutants(original: Mutant, count: int, seed: int) -> list[Mutant]:
    """Two thirds are of the kinds that small shapes tend to miss."""
    rng, answer = random.Random(f"{seed} {original.name}"), original.answer
    part, rules = ("cuda", AT_SCALE["cuda"]) if answer.cuda else ("python", AT_SCALE["triton"])
    at_scale = [list(_rewrites(answer, part, rule)) for rule in rules] + [list(_capped_grids(answer))]
    anywhere = [list(_rewrites(answer, part, rule)) for rule in ANYWHERE]
    chosen: dict[str, Answer] = {}
    for groups, total in ((at_scale, 2 * count // 3), (anywhere, count)):
        while len(chosen) < total and (left := [group for group in groups if group]):
            group = rng.choice(left)
            change, changed = group.pop(rng.randrange(len(group)))
            chosen[change] = changed
    return [Mutant(original.exercise_id, f"{original.name}: {change}", each) for change, each in chosen.items()]


def _rewrites(answer: Answer, part: str, rule: Rule) -> Iterator[tuple[str, Answer]]:
    text = getattr(answer, part)
    for match in re.finditer(rule[0], text):
        before = text[: match.start()].rpartition("\n")[2]
        if not re.search("//|^\\s*#" if part == "cuda" else '#|"', before):
            new = match.expand(rule[1])
            line = text.count("\n", 0, match.start()) + 1
            changed = Answer(**answer.model_dump() | {part: text[: match.start()] + new + text[match.end() :]})
            yield f"line {line}:{len(before)}, `{match[0].strip()}` to `{new.strip()}`", changed


def _capped_grids(answer: Answer) -> Iterator[tuple[str, Answer]]:
    for call in (node for node in ast.walk(ast.parse(answer.python)) if isinstance(node, ast.Call)):
        is_cuda = ast.unparse(call.func).startswith("kernels") and len(call.args) >= 3
        is_triton = not answer.cuda and isinstance(call.func, ast.Subscript)
        if is_cuda or is_triton:
            grid = ast.get_source_segment(answer.python, call.args[0] if is_cuda else call.func.slice)
            whole = ast.get_source_segment(answer.python, call)
            start = whole.index("[" if is_triton else "(")
            for axis, cap in ((axis, cap) for axis in (0, 1) for cap in GRID_CAPS):
                changed = whole[:start] + whole[start:].replace(grid, f"capped(({grid}), {axis}, {cap})", 1)
                python = answer.python.replace(whole, changed) + _CAPPING
                yield f"line {call.lineno}, grid axis {axis} capped at {cap}", Answer(cuda=answer.cuda, python=python)
