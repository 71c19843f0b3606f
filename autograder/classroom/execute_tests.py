"""In place of nbgrader's Execute, which would run the student's cells in the process that holds the tests."""

from typing import Any, cast, get_args

from nbformat import NotebookNode
from nbgrader.preprocessors import Execute
from traitlets import Bool, Enum, Integer

from autograder.classroom.records.folder import Classroom
from autograder.classroom.runner import TEST_SECONDS, Job
from autograder.course import Course
from autograder.devices.choice import DeviceChoice


class ExecuteTests(Execute):
    """Its parent is the TakeAnswers exporter, whose runner lasts for the whole batch."""

    device = Enum(get_args(DeviceChoice), "auto", help="Where answers run.").tag(config=True)
    seed = Integer(None, allow_none=True, help="Repeat a grading: the seed that its reports show.").tag(config=True)
    confine = Bool(True, help="Confine answers, and refuse to grade where that is impossible.").tag(config=True)
    timeout = Integer(TEST_SECONDS, allow_none=True, help="Seconds for one test cell.").tag(config=True)

    def job(self, nb: NotebookNode, student: str) -> Job:
        course = Course(Classroom(self.config).root)
        return Job.of(nb, course, student, cast(DeviceChoice, self.device), self.seed, self.confine, self.timeout)

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        return self.parent.runner.run(self.job(nb, resources["nbgrader"]["student"])), resources
