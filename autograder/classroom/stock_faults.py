"""Two faults of stock nbgrader for which it has no setting, so that a course's configuration replaces the code."""

import sys
from datetime import datetime
from typing import Any, ClassVar

from nbgrader import coursedir, utils
from nbgrader.validator import Validator

from autograder.classroom.records.times import read_nbgrader_time, read_timestamp

_stock_parse_utc = utils.parse_utc


class CountingValidator(Validator):
    """A Validator that remembers whether each notebook passed."""

    outcomes: ClassVar[list[bool]] = []

    def validate(self, filename: str) -> Any:
        problems = super().validate(filename)
        self.outcomes.append(not problems)
        return problems


def correct_stock_nbgrader() -> None:
    """Read ` -0500` as five hours, not 500 seconds, and make `nbgrader validate` exit with 1 on failure."""
    utils.parse_utc, coursedir.parse_utc = _parse_utc, read_timestamp
    command: Any = sys.modules.get("nbgrader.apps.validateapp")  # loaded only under the `nbgrader` command
    if command and command.Validator is not CountingValidator:
        command.Validator, stock_start = CountingValidator, command.ValidateApp.start

        def start(app: Any) -> None:
            CountingValidator.outcomes.clear()
            stock_start(app)
            if not CountingValidator.outcomes:
                app.fail("There is no such notebook.")
            if not all(CountingValidator.outcomes):
                sys.exit(1)

        command.ValidateApp.start = start


def _parse_utc(moment: datetime | str | None) -> Any:
    return read_nbgrader_time(moment) if isinstance(moment, str) else _stock_parse_utc(moment)
