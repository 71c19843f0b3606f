"""How a notebook reaches the code under course/: by a lesson's name, so that no file's place is written in it."""

from types import ModuleType

from autograder.lessons.catalog import Lesson, common_module, find_lesson


class LessonModules:
    """Each Python file in a lesson's folder is an attribute, imported on first use."""

    def __init__(self, found: Lesson) -> None:
        self._lesson = found

    def __getattr__(self, name: str) -> ModuleType:
        if name.startswith("_") or not self._lesson.files(f"{name}.py"):
            raise AttributeError(f"The lesson's folder has no {name}.py.")
        return self._lesson.module(name)


def lesson(name: str) -> LessonModules:
    """Return the modules of the lesson with this notebook's name, as in `lesson(NAME).figures`."""
    return LessonModules(find_lesson(name))


def common(name: str) -> ModuleType:
    """Return a module that several lessons share."""
    return common_module(name)
