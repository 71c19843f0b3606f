"""Forks change how long a search takes, and nothing else."""

import os
import signal
import time

import psutil
import pytest
from proof_files import COURSE, attempts

from autograder.cards import card_named
from autograder.exercises import find_exercise
from autograder.judge import large_cases
from autograder.judge.large_cases import LargeCases
from autograder.judge.speculation import Speculation, room_for_forks


def first_to_fail(checks, forks):
    """Return the number of the first check that raises, and of those that ran in this process."""
    speculation, here = Speculation(), []

    def search():
        for number, check in enumerate(checks):
            try:
                speculation.check("", lambda number=number, check=check: (here.append(number), check()))
            except ValueError:
                return number
        return None

    return speculation.run(search, forks), here


def passes():
    pass


def fails():
    raise ValueError


def test_checks_that_pass_in_forks_are_not_made_again():
    assert first_to_fail([passes, passes], forks=2) == (None, [])


@pytest.mark.parametrize("forks", range(4))
@pytest.mark.parametrize("failing", [{0}, {3}, {5}, {1, 2}, {0, 5}])
def test_the_first_failure_is_the_one_that_one_core_finds(forks, failing):
    assert first_to_fail([fails if number in failing else passes for number in range(6)], forks)[0] == min(failing)


def test_a_fork_that_is_killed_counts_as_no_pass():
    parent = os.getpid()

    def dies_in_a_fork():
        return fails() if os.getpid() == parent else os.kill(os.getpid(), signal.SIGKILL)

    assert first_to_fail([dies_in_a_fork], forks=1) == (0, [0])


def test_a_system_that_refuses_forks_makes_the_checks_in_place(monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    assert first_to_fail([passes, fails], forks=2) == (1, [0, 1])


def test_an_interrupt_leaves_no_fork_behind():
    speculation, before = Speculation(), psutil.Process().children()

    def search():
        speculation.check("", lambda: time.sleep(600))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        speculation.run(search, forks=1)
    assert set(psutil.Process().children()) <= set(before)


@pytest.mark.parametrize(("threads", "cores", "forks"), [("1", 8, 0), ("", 1, 0), ("", 2, 2), ("", 64, 3)])
def test_the_forks_follow_the_cores_unless_the_process_is_held_to_one(monkeypatch, threads, cores, forks):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)))
    assert room_for_forks() == forks


@pytest.mark.slow
@pytest.mark.parametrize("name", ["", "an_empty_split_counts_down_from_zero", "no_barrier_after_the_sums"])
def test_the_judge_tries_the_same_shapes_and_finds_the_same_with_forks(judge, monkeypatch, name):
    answer = next((x.answer for x in attempts("wrong", "gemv_tiled") if x.name == name), COURSE.solution("gemv_tiled"))
    monkeypatch.setattr(large_cases, "_WORTH_FORKING", 0)
    outcomes = []
    for forks in (0, 2):
        monkeypatch.setattr(large_cases, "room_for_forks", lambda forks=forks: forks)
        cases = LargeCases(judge.sandbox, None, card_named(), find_exercise("gemv_tiled"), answer, 0)
        found = cases.first_failure()
        outcomes.append((found and (found[0].case, found[1].finding), [each.point.case for each in cases._passed]))
    assert outcomes[0] == outcomes[1]
    assert bool(outcomes[0][0]) == bool(name)
