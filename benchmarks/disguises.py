"""Ways to disguise a copied answer. Each leaves what the answer computes as it was."""

import ast
import builtins
import random
import re
from collections.abc import Callable

from autograder.answer import Answer

Disguise = Callable[[Answer, random.Random], Answer]
_TYPES = r"(?:int|float|unsigned|size_t|bool|half|__half|half2|float2|float4|uint4|uint2|u?int\d+_t|long|char|auto)"
_DECLARED = re.compile(rf"\b{_TYPES}[ *&]+(?:__restrict__ +)?(?!{_TYPES}\b|const\b)([A-Za-z]\w*)(?=\s*[=,;)\[])")
_DECLARATION = re.compile(rf"\s*(?:const |__shared__ )?{_TYPES}[ *]+(\w+)[^;(,]*;")
_COUNTING = re.compile(r"\+\+(\w+)\)|(?<=; )(\w+)\+\+\)")
_ADDING = re.compile(r"^(\s*)(\w+(?:\[\w+\])*) ([+*])= ([^;]+);", re.MULTILINE)
_COMPARING = re.compile(r"(?<=[(;&] )(\w+) < (\w+)(?=[;)]| &&)|(?<=if \()(\w+) < (\w+)(?=\)| &&)")
_TERMS = r"([\w.]+) \* ([\w.]+) \+ ([\w.]+)"
_SCALING = re.compile(rf"(?<== ){_TERMS}(?=;)|(?<=\[){_TERMS}(?=\])")


def renamed(answer: Answer, rng: random.Random) -> Answer:
    """Give every variable, parameter and constant a new name."""
    tree = ast.parse(answer.python)
    nodes = list(ast.walk(tree))
    names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    names |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    # A name that is also written as a keyword or a string may belong to a library, or to an autotuner's key.
    names -= {node.arg for node in nodes if isinstance(node, ast.keyword)} | {*dir(builtins), "self"}
    names -= {node.value for node in nodes if isinstance(node, ast.Constant)}
    declared = {*_DECLARED.findall(answer.cuda)} - {*re.findall(r"(?:\.|->)(\w+)", answer.cuda)}  # but no member
    new = {name: f"v{rng.getrandbits(24):x}" for name in sorted(names | declared)}
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in names:
            node.id = new[node.id]
        elif isinstance(node, ast.arg) and node.arg in names:
            node.arg = new[node.arg]
    cuda = re.sub(r'"[^"\n]*"|#include.*|(?<![\w.])\w+', lambda m: new[m[0]] if m[0] in declared else m[0], answer.cuda)
    return Answer(cuda=cuda, python=ast.unparse(tree))


def reformatted(answer: Answer, rng: random.Random) -> Answer:
    """Drop the comments, and change the indentation, the spaces and the breaks of lines."""
    lines = []
    for line in re.sub(r"//.*", "", answer.cuda).split("\n"):
        is_free = not line.lstrip().startswith("#") and not line.endswith("\\") and '"' not in line
        lines.append(line.strip().replace(" {", "\n{").replace(", ", rng.choice([",", ",\n  "])) if is_free else line)
    return Answer(cuda="\n".join(lines), python=ast.unparse(ast.parse(answer.python)).replace("    ", "  "))


def commented(answer: Answer, rng: random.Random) -> Answer:
    def noted(text: str, mark: str) -> str:
        lines = text.split("\n")
        return "\n".join(f"{line}  {mark} step {rng.random()}" if line.endswith((";", ":")) else line for line in lines)

    return Answer(cuda=noted(answer.cuda, "//"), python=noted(answer.python, "#"))


def reordered(answer: Answer, rng: random.Random) -> Answer:
    """Swap neighbouring declarations and assignments that do not depend on each other."""
    lines, tree = re.sub(r" *//.*", "", answer.cuda).split("\n"), ast.parse(answer.python)
    for at in range(len(lines) - 1):
        first, second = (_DECLARATION.fullmatch(line) for line in lines[at : at + 2])
        if first and second and not re.search(rf"\b{first[1]}\b", second[0]) and rng.random() < 0.8:
            lines[at : at + 2] = second[0], first[0]
    for body in (node.body for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.For)):
        for at in range(len(body) - 1):
            pair = body[at : at + 2]
            if all(isinstance(each, ast.Assign) and isinstance(each.targets[0], ast.Name) for each in pair):
                used = [{node.id for node in ast.walk(each) if isinstance(node, ast.Name)} for each in pair]
                if pair[0].targets[0].id not in used[1] and pair[1].targets[0].id not in used[0]:
                    body[at : at + 2] = pair[::-1]
    return Answer(cuda="\n".join(lines), python=ast.unparse(tree))


def padded(answer: Answer, rng: random.Random) -> Answer:
    """Add a statement that does nothing after about every second one."""

    def unused() -> str:
        return " ".join(f"{rng.randint(1, 99)} {rng.choice('+-*')}" for _ in range(3)) + " 1"

    def after(match: re.Match[str]) -> str:
        return f"{match[0]}\nint unused{rng.getrandbits(30)} = {unused()};" if rng.random() < 0.5 else match[0]

    tree = ast.parse(answer.python)
    for body in [node.body for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.For)]:
        for at in reversed(range(1, len(body))):
            body[at:at] = ast.parse(f"unused{rng.getrandbits(30)} = {unused()}").body * (rng.random() < 0.5)
    cuda = re.sub(rf"^ +(?:const )?{_TYPES}\b[^;\n{{]*;(?= *(//.*)?$)", after, answer.cuda, flags=re.MULTILINE)
    return Answer(cuda=cuda, python=ast.unparse(tree))


def reworded(answer: Answer, rng: random.Random) -> Answer:
    """Write the same arithmetic in other ways: turn sums and comparisons round, and spell out `+=` and `++`."""

    def turned(match: re.Match[str]) -> str:
        first, second, *third = filter(None, match.groups())
        return f"{third[0]} + {second} * {first}" if third else f"{second} > {first}"

    cuda = _COUNTING.sub(lambda match: "{0} = 1 + {0})".format(match[1] or match[2]), answer.cuda)
    cuda = _SCALING.sub(turned, _COMPARING.sub(turned, _ADDING.sub(r"\1\2 = \2 \3 (\4);", cuda)))
    tree = ast.parse(answer.python)
    for kernel in (node for node in tree.body if isinstance(node, ast.FunctionDef) and node.decorator_list):
        for node in ast.walk(kernel):
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.BitAnd):
                node.left, node.right = node.right, node.left
            elif isinstance(node, ast.Compare) and [*map(type, node.ops)] == [ast.Lt]:
                node.left, node.ops, node.comparators = node.comparators[0], [ast.Gt()], [node.left]
    return Answer(cuda=cuda, python=ast.unparse(tree))


def _in_turn(*disguises: Disguise) -> Disguise:
    def disguised(answer: Answer, rng: random.Random) -> Answer:
        for disguise in disguises:
            answer = disguise(answer, rng)
        return answer

    return disguised


DISGUISES: dict[str, Disguise] = {
    "renamed": renamed,
    "reformatted": reformatted,
    "commented": commented,
    "reordered": reordered,
    "dead code": padded,
    "all five": _in_turn(reordered, padded, renamed, reformatted, commented),
    "all five, and reworded": _in_turn(reworded, reordered, padded, renamed, reformatted, commented),
}
