"""Each exercise's shapes are true to it, and a learner can search among them."""

import json

import numpy as np
import pytest
from proof_files import COURSE, attempts, hidden_cases
from typer.testing import CliRunner

from autograder.cli import app
from autograder.course import CourseError
from autograder.exercises import all_exercises, find_exercise
from autograder.judge import choosing
from autograder.judge.random_shapes import mixed_points
from autograder.judge.searching import chosen_points
from autograder.judge.tiled_trial import TiledTrial
from autograder.judge.trial import outside_bound

KERNELS = [exercise for exercise in all_exercises().values() if exercise.language != "python"]
each_kernel = pytest.mark.parametrize("exercise", KERNELS, ids=lambda exercise: exercise.id)


@each_kernel
def test_every_case_is_among_the_shapes(exercise):
    cases = [*exercise.cases, *hidden_cases(exercise.id), *(exercise.speed.cases if exercise.speed else ())]
    first = exercise.shapes[0]
    chains = [choosing.large_points(exercise), *choosing.size_chains(exercise), choosing.listed_chain(first)]
    chains += [choosing.alignment_chain(first, name, 256, (24, 256)) for name in choosing.long_sizes(first)]
    chains += [choosing.short_points(first, (1, 2)), *map(choosing.offset_points, exercise.shapes)]
    chains.append(list(mixed_points(exercise, 12)))
    points = [point for chain in chains for point in chain]
    points += [
        x
        for point in points[:8]
        if point.shapes is first
        for name in choosing.long_sizes(first)
        for x in choosing.realigned(point, name, 1)
    ]
    chosen = [point.case for point in points + [x for point in points for x in choosing.just_above(point)]]
    cases = [case for case in cases if not any(isinstance(size, tuple) for size in case.sizes.values())]  # ragged ones
    for case in cases + chosen:
        assert choosing.locate(exercise, case.sizes).case.sizes.items() >= case.sizes.items()


@each_kernel
def test_outputs_repeat_along_the_parallel_sizes(exercise, monkeypatch):
    """The oracle's results for one repeat, written out, are its results for the whole inputs."""
    monkeypatch.setattr("autograder.judge.tiled_trial._PRIMES", ())
    for shapes in exercise.shapes:
        for turn, values in enumerate((*shapes.values, *shapes.extremes)):
            own = {name: rule[turn % len(rule)] for name, rule in shapes.sizes.items() if isinstance(rule, tuple)}
            own |= {name: 4 * x.period + x.step if x.period else 2 * x.step for name, x in shapes.ranges.items()}
            trial = TiledTrial(exercise, choosing.Point(shapes, own, values), [1])
            whole = trial.whole()
            for name, expected in exercise.oracle(**whole.given).items():
                assert not outside_bound(whole.expected[name].value.reshape(expected.value.shape), expected).any()
            for name, make in trial.patterns.items():
                assert np.resize(make(), whole.inputs[name].nbytes).tobytes() == whole.inputs[name].tobytes()


@each_kernel
def test_extreme_values_leave_room_in_the_output_on_the_shortest_and_longest_sums(exercise):
    for shapes, values in ((each, values) for each in exercise.shapes for values in each.extremes):
        least = {name: x[0] if isinstance(x, tuple) else max(x.least, x.step) for name, x in shapes.sizes.items()}
        sums = {name: min(x.most, 28_000) // x.step * x.step for name, x in shapes.ranges.items() if not x.period}
        for own in (least, least | dict(list(sums.items())[-1:])):
            trial = TiledTrial(exercise, choosing.Point(shapes, own, values), [1]).whole()
            for name, expected in trial.expected.items():
                reach = np.abs(expected.value) + expected.bound
                dtype = trial.outputs[name].dtype
                most = (np.finfo if dtype.kind == "f" else np.iinfo)(dtype).max
                assert (reach[np.isfinite(reach)] <= most).all(), (values, own)


@each_kernel
def test_random_shapes_are_legal(exercise):
    for point in chosen_points(exercise, None, 30, seed=1):
        assert choosing.locate(exercise, point.case.sizes).case.sizes == point.case.sizes


@pytest.mark.parametrize(
    ("exercise_id", "shape", "sizes"),
    [
        ("gemv_tiled", "m=33,k=70", {"m": 33, "k": 70}),
        ("gemv_tiled", " k = 100,003, m = 7 with integer values", {"m": 7, "k": 100_003}),
        ("gemv_tiled", {"m": np.int64(5), "k": 1}, {"m": 5, "k": 1}),
        ("transpose_tiled", "33 x 70", {"rows": 33, "cols": 70}),
        ("flash_attention", "queries=3 keys=9 dim=64 causal=true", {"causal": True, "heads": 1}),
        ("nvfp4_gemv", "m=3,k=64,batches=2,layout=blocked", {"layout": "blocked"}),
    ],
)
def test_a_shape_is_read_as_people_type_it(exercise_id, shape, sizes):
    [point] = chosen_points(find_exercise(exercise_id), shape, 0, 0)
    assert point.case.sizes.items() >= sizes.items()


@pytest.mark.parametrize(
    ("exercise_id", "shape", "says"),
    [
        ("gemv_tiled", "m=33", "its sizes are m, k"),
        ("gemv_tiled", "33,70", "give each size once"),
        ("gemv_tiled", "m=3,m=4,k=5", "give each size once"),
        ("gemv_tiled", "m=0,k=5", "`m` is 0, and must be from 1 to"),
        ("gemv_tiled", "m=1.5,k=5", "`m` is '1.5'"),
        ("gemv_tiled", "m=300000,k=300000", "more than 2 GiB"),
        ("gemv_int8", "m=3,k=20", "a multiple of 16"),
        ("nvfp4_gemv", "m=100000,k=27968,batches=65535", "more than 2 GiB"),
        ("roofline", "n=3", "only its fixed cases"),
    ],
)
def test_a_bad_shape_is_refused_with_its_cause(exercise_id, shape, says):
    with pytest.raises(CourseError, match=says):
        chosen_points(find_exercise(exercise_id), shape, 0, 0)


def test_a_search_finds_a_failing_shape_and_saves_its_inputs(tmp_path):
    [wrong] = [each for each in attempts("wrong", "gemv_coalesced") if each.name == "row_in_a_byte"]
    (tmp_path / "a.py").write_text(wrong.answer.python)
    (tmp_path / "a.cu").write_text(wrong.answer.cuda)
    (tmp_path / "case.npz").write_text("mine")
    options = ["--random", "40", "--seed", "3", "--save", str(tmp_path / "case.npz"), "--json"]
    done = CliRunner().invoke(app, ["check", "gemv_coalesced", str(tmp_path / "a.py"), *options])
    result = json.loads(done.stdout)
    assert done.exit_code == 1 and result["seed"] == 3
    m, k = np.load(result["saved"])["a"].shape
    assert m > 256 and result["findings"][0]["case"].startswith(f"m = {m}, k = {k}")
    assert (tmp_path / "case.npz").read_text() == "mine"


def test_a_pass_on_a_shape_that_ran_in_part_says_so(judge):
    exercise = find_exercise("vector_add")
    verdicts = [
        judge.check(exercise, COURSE.solution(exercise.id), chosen_points(exercise, {"n": n}, 0, 0))
        for n in (1001, 5_000_001)
    ]
    assert all(verdict.passed for verdict in verdicts)
    assert ["a few blocks" in verdict.note for verdict in verdicts] == [False, judge.gpu is None]
