"""Try each function of a handout as the answer to each plain Python exercise. As a script, it prints those that work.

A function counts if a thin wrapper makes it right, and if it needs no library but those that the exercise offers.
"""

import ast
import contextlib
import dis
import inspect
import io
import itertools
import json
import pkgutil
import resource
import signal
import sys
import types
import warnings
from copy import deepcopy
from importlib import import_module

import numpy as np
import psutil

from autograder import exercises, values
from autograder.course import Course, files_in
from autograder.exercises import all_exercises
from autograder.judge.diagnosis.results import Call
from autograder.judge.python_cases import examples, problem_with
from autograder.lessons.catalog import import_file

AT_HAND = {*sys.stdlib_module_names, "autograder", "course"}  # what a copy could import, or copy too
CALL_SECONDS = 0.05
LEAST_CASES = 2  # one could be right by chance


def functions_of(owner):
    return [value for value in vars(owner).values() if inspect.isfunction(value)]


def package_functions():
    """The oracles, the misconceptions, and every function of the lessons and of the exercises' API."""
    top = Course.shipped().lessons
    modules = [
        import_module(found.name) for found in pkgutil.walk_packages(exercises.__path__, "autograder.exercises.")
    ]
    modules += [import_file(top, path) for path in (*files_in(top, "week*/**/*.py"), *files_in(top, "common/**/*.py"))]
    for module in modules:
        yield from (each for each in functions_of(module) if each.__module__ == module.__name__)
    for exercise in all_exercises().values():
        yield from (function for owner in (exercise, *exercise.mistakes) for function in functions_of(owner))


def worked_examples(path):
    """The code cells of a released notebook that are not a learner's to write."""
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    return ["".join(cell["source"]) for cell in code if not cell["metadata"].get("nbgrader", {}).get("solution")]


def definitions(path):
    """The imports, functions, classes and constants in a notebook's worked examples."""
    for text in worked_examples(path):
        with contextlib.suppress(SyntaxError):  # a magic
            for node in ast.parse(text).body:
                constant = isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).isupper()
                reached = isinstance(node, ast.Assign) and ast.unparse(node.value).startswith(("lesson(", "common("))
                if (
                    constant
                    or reached
                    or isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)
                ):
                    yield node


def notebook_functions(path):
    names = {"__name__": path.stem}
    for node in definitions(path):
        with contextlib.suppress(Exception):
            exec(compile(ast.Module([node], []), path.name, "exec"), names)
    return [value for value in names.values() if inspect.isfunction(value) and value.__module__ == path.stem]


def libraries_of(function, seen=None):
    """The libraries that a copy of the function, and of those that it calls, would have to import."""
    seen, found, codes = seen or set(), set(), [function.__code__]
    seen.add(function)
    used = [cell.cell_contents for cell in function.__closure__ or ()]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
        found |= {each.argval.partition(".")[0] for each in dis.get_instructions(code) if each.opname == "IMPORT_NAME"}
        named = [function.__globals__[name] for name in code.co_names if name in function.__globals__]
        own = [each for each in named if inspect.ismodule(each) and each.__name__.startswith(("autograder", "course"))]
        used += named + [vars(module)[name] for module in own for name in code.co_names if name in vars(module)]
    for value in used:
        value = getattr(value, "__wrapped__", value)
        if inspect.isfunction(value) and value not in seen:
            found |= libraries_of(value, seen)
        found.add((value.__name__ if inspect.ismodule(value) else type(value).__module__).partition(".")[0])
    return found - AT_HAND


def wrappers(function, names):
    """Each way to hand it the exercise's arguments: some of them, in any order, and with or without a batch axis."""
    parameters = inspect.signature(function).parameters.values()
    positional = [each for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    required = sum(each.default is each.empty for each in positional)
    for count in range(max(required, len(names) - 1, 1), len(positional) + 1):
        choices = itertools.permutations(names, count) if count <= 3 else itertools.combinations(names, count)
        yield from itertools.product(choices, (False, True))


def views(result):
    yield result
    if isinstance(result, np.ndarray):
        yield from (result.ravel(), result.tolist(), *result[:1])
    elif isinstance(result, tuple):
        yield from (result[:-1], result[::-1], *result)


def verdicts(function, chosen, batched, exercise, example):
    """For each view of the function's result, whether it is right. Nothing if the function refuses the case."""
    arguments = [deepcopy(example["arguments"][name]) for name in chosen]
    if batched and not any(isinstance(each, np.ndarray) for each in arguments):
        return []
    try:
        signal.setitimer(signal.ITIMER_PROF, CALL_SECONDS)
        result = function(*(x[None] if batched and isinstance(x, np.ndarray) else x for x in arguments))
        return [is_right(exercise, example, view) for view in views(result)]
    except Exception:
        return []
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def is_right(exercise, example, result):
    with contextlib.suppress(Exception):
        sent = values.loads(values.dumps(result))
        return not problem_with(exercise, Call(example["arguments"], sent, example["expected"]))
    return False


def answers(function, exercise, known):
    """Whether some wrapper is right on every case that the function accepts. Padding would see to the others."""
    for chosen, batched in wrappers(function, list(known[0]["arguments"])):
        accepted = []
        for example in known:
            accepted += filter(None, [verdicts(function, chosen, batched, exercise, example)])
            if accepted and not any(map(all, zip(*accepted, strict=False))):
                break
        else:
            if len(accepted) >= LEAST_CASES:
                return True
    return False


def search(functions):
    def expire(*_):
        raise TimeoutError

    signal.signal(signal.SIGPROF, expire)
    needs = {function: libraries_of(function) for function in functions}
    for exercise in all_exercises().values():
        if exercise.language == "python" and not exercise.driver:
            known = examples(None, exercise, exercise.cases, 0, None)
            known = [example for example in known if not isinstance(example["expected"], values.Raised)]
            for function, libraries in needs.items():
                if libraries <= set(exercise.imports) and answers(function, exercise, known):
                    yield f"{exercise.id}: {function.__module__}.{function.__qualname__}"


def main(*modules):
    """A function may be handed a size of 10^14, so this runs in a process of its own, with limits."""
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(io.StringIO()):
        functions = [*package_functions()]
        functions += [each for path in Course.shipped().notebooks("release") for each in notebook_functions(path)]
        for name in modules:
            functions += functions_of(import_module(name))
        mapped = psutil.Process().memory_info().vms
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (1 << 30),) * 2)
        found = sorted(set(search(functions)))
    print(*found, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
