"""`class hub`, and what its settings refuse. test_whole_term.py runs a real hub."""

import getpass

import pytest
from term_files import ROSTER, assigned_fixture  # noqa: F401
from traitlets.config import Config

from autograder.course import CourseError
from autograder.lab.hub import configure

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("term")]


def test_an_exchange_that_students_cannot_reach_is_refused(assigned):
    assigned.run("roster", assigned.file("roster.csv", ROSTER))
    with pytest.raises(CourseError, match="Students cannot reach an exchange in the course folder"):
        assigned.run("hub")


def test_a_hub_does_not_start_from_an_install_that_has_the_solutions(tmp_path):
    with pytest.raises(SystemExit, match="has the solutions, and students run it"):
        configure(Config(), tmp_path, tmp_path / "course", "kernel-course", tmp_path / "x", getpass.getuser(), [])
    assert not [*tmp_path.iterdir()]
