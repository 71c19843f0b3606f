"""The parts of a notebook that are not exercises: its setup cell and its quizzes."""

from IPython.core.getipython import get_ipython
from IPython.display import display

from autograder.exercises.model import KernelExercise
from autograder.judge.judge import Judge
from autograder.lessons.chapters import CHAPTERS
from autograder.lessons.quiz import find_quiz
from autograder.notebook.callables import NotebookHost
from autograder.notebook.magics import CourseMagics
from autograder.notebook.workspace import workspace
from autograder.planner.kernels import serve_kernels
from autograder.report.html import render


def setup(chapter: int, min_arch: int = KernelExercise.min_arch, card: str | None = None) -> None:
    """Add the cell magics, and say where kernels will run: on the simulator, if the card is older than `min_arch`.

    `card` chooses the simulated card, which also stands in for a GPU of another architecture.
    """
    state = workspace()
    state.judge.choose_card(card)
    if state.submission:
        return
    shell = get_ipython()
    if shell is None:
        raise RuntimeError("setup() belongs in a notebook. In a script, use autograder.simulate.")
    shell.register_magics(CourseMagics)
    serve_kernels(NotebookHost())
    if (gpu := state.judge.gpu) and gpu.target.arch < min_arch:
        state.judge.close()
        state.judge = Judge("sim", card=card)
    if gpu := state.judge.gpu:
        device = f"Kernels run on your {gpu.name}."
    else:
        device = (
            f"Kernels run on the simulator, on your CPU, which plays the {state.judge.card().name}. "
            "Timings come from a recorded GPU, which each plot names."
        )
    page = render("welcome.html", device=device, chapter=CHAPTERS[chapter], link=CHAPTERS[chapter].link())
    display({"text/plain": device, "text/html": page}, raw=True)


def quiz(address: str) -> None:
    """Show questions whose choices unfold into their explanations."""
    questions = find_quiz(address)
    text = "\n".join(question.ask for question in questions)
    display({"text/plain": text, "text/html": render("quiz.html", questions=questions)}, raw=True)
