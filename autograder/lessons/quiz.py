"""Quizzes and predictions. A lesson's quiz.toml, or a file of the book's, maps quiz ids to lists of questions."""

from typing import Self

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from autograder.course import CourseError
from autograder.lessons.catalog import find_files, find_lesson, invalid, read_toml
from autograder.plan import Record


class Choice(Record):
    text: str
    why: str = Field(min_length=1)  # every choice is explained, the wrong ones too
    right: bool = False


class Question(Record):
    ask: str
    choices: tuple[Choice, ...] = Field(min_length=2)

    @model_validator(mode="after")
    def _has_one_right_choice(self) -> Self:
        if sum(choice.right for choice in self.choices) != 1:
            raise ValueError(f"exactly one choice must be right: {self.ask}")
        return self


def load_quizzes(name: str) -> dict[str, list[Question]]:
    """Return the quizzes of a file in course/book/quizzes/, or of the lesson with this name or key."""
    quizzes: dict[str, list[Question]] = {}
    for path in find_files(f"book/quizzes/{name}.toml") or find_lesson(name).files("quiz.toml"):
        try:
            quizzes |= TypeAdapter(dict[str, list[Question]]).validate_python(read_toml(path))
        except ValidationError as error:
            raise invalid(path, error) from None
    return quizzes


def find_quiz(address: str) -> list[Question]:
    """Return a quiz's questions. `address` is LESSON/ID, or FILE/ID for the book's."""
    name, _, quiz_id = address.rpartition("/")
    quizzes = load_quizzes(name) if name else {}
    if quiz_id not in quizzes:
        known = ", ".join(f"{name}/{each}" for each in quizzes)
        advice = f"There are: {known}." if known else "Write LESSON/ID, for [[ID]] in that lesson's quiz.toml."
        raise CourseError(f"There is no quiz {address!r}. {advice}")
    return quizzes[quiz_id]
