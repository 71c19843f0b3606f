"""An exercise's terms tell the learner what the judge will try."""

import re
from dataclasses import replace

import pytest

from autograder.authoring.terms import terms
from autograder.exercises import all_exercises, find_exercise
from autograder.exercises.model import KernelExercise
from autograder.exercises.shapes import parallel, shapes
from autograder.judge.choosing import large_points

KERNEL_EXERCISES = [name for name, each in all_exercises().items() if isinstance(each, KernelExercise)]


@pytest.mark.parametrize("name", KERNEL_EXERCISES)
def test_no_large_or_timed_shape_is_beyond_the_stated_ones(name):
    exercise = find_exercise(name)
    stated = re.findall(r"`(\w+)` [^;.]*? to ([\d,]*\d)", terms(exercise).partition("**Shapes:**")[2].split("\n")[0])
    most = {size: max(int(x.replace(",", "")) for each, x in stated if each == size) for size, _ in stated}
    tried = {(size, x) for point in large_points(exercise) for size, x in point.own.items() if size in most}
    assert most.keys() == exercise.shapes[0].ranges.keys()
    assert [(size, x) for size, x in tried if isinstance(x, int) and x > most[size]] == []


@pytest.mark.parametrize(
    ("later", "said"),
    [
        (parallel(500), ""),
        (parallel(5000), ". It also tries `n` from 1 to 5,000"),
        ((7, 4096), ". It also tries `n` 7 or 4096"),
    ],
)
def test_a_later_entry_of_shapes_is_stated_if_it_goes_beyond_the_first(later, said):
    exercise = replace(find_exercise("vector_add"), shapes=(shapes(n=parallel(1000)), shapes(n=later)))
    assert f"with `n` from 1 to 1,000{said}. No array" in terms(exercise)
