"""nbgrader's Validator, for `kernel-course validate`. Stock `nbgrader validate` exits with 0 whatever it finds."""

from typing import Any

from nbgrader.validator import Validator


class RecordingValidator(Validator):
    all_passed = True

    def validate(self, filename: str) -> Any:
        problems = super().validate(filename)
        self.all_passed &= not problems
        return problems
