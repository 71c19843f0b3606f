"""What nbgrader_config.py sets."""

from pathlib import Path
from typing import Any

from nbgrader import preprocessors as stock
from nbgrader.converters import Autograde, GenerateAssignment, GenerateFeedback

from autograder.classroom.address_feedback import AddressFeedback
from autograder.classroom.clear_answers import ClearAnswers
from autograder.classroom.collect import Collect
from autograder.classroom.execute_tests import ExecuteTests
from autograder.classroom.lms.plugins import configure_records
from autograder.classroom.regenerate import FollowCells, Release, SelectCells
from autograder.classroom.save_marks import SaveMarks
from autograder.classroom.take_answers import TakeAnswers
from autograder.classroom.tidy_feedback import TidyFeedback

_REPLACEMENTS = {
    stock.ClearSolutions: ClearAnswers,
    stock.SaveCells: FollowCells,
    stock.Execute: ExecuteTests,
    stock.SaveAutoGrades: SaveMarks,
}


def configure(c: Any, root: Path) -> None:
    c.CourseDirectory.root = str(root)
    c.CourseDirectory.db_url = f"sqlite:///{root / 'gradebook.db'}?timeout=60"  # several autogrades can share it
    c.GenerateAssignment.preprocessors = [SelectCells, *_replaced(GenerateAssignment.preprocessors)]
    c.GenerateAssignment.exporter_class = Release
    c.ExchangeFactory.collect = Collect
    c.ExchangeCollect.update = True  # or a student's later work would be passed over
    c.Autograde.exporter_class = TakeAnswers
    c.Autograde.autograde_preprocessors = _replaced(Autograde.autograde_preprocessors)
    c.GenerateFeedback.preprocessors = [TidyFeedback, AddressFeedback, *_replaced(GenerateFeedback.preprocessors)]
    configure_records(c)


def _replaced(trait: Any) -> list[type]:
    return [_REPLACEMENTS.get(preprocessor, preprocessor) for preprocessor in trait.default()]
