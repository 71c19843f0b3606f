"""The parts of a notebook that are not exercises: its setup cell and its quizzes."""

from IPython.core.getipython import get_ipython
from IPython.display import display

from autograder.course import Course
from autograder.exercises.model import KernelExercise
from autograder.judge.judge import Judge
from autograder.lessons.catalog import find_lesson, use_course
from autograder.lessons.chapters import find_chapter
from autograder.lessons.quiz import find_quiz
from autograder.notebook.callables import NotebookHost
from autograder.notebook.errors import name_the_remedy, show_interrupt
from autograder.notebook.magics import CourseMagics
from autograder.notebook.workspace import workspace
from autograder.planner.kernels import serve_kernels
from autograder.report.html import render
from autograder.results import has_recordings


def setup(chapter: int | str | None = None, min_arch: int | None = None, card: str | None = None) -> None:
    """Add the cell magics, and say where kernels will run: on the simulator, if the card is older than `min_arch`.

    `card` chooses the simulated card, which also stands in for a GPU of another architecture. Given a lesson's name
    in place of a chapter's number, it takes all three from that lesson's lesson.toml.
    """
    state = workspace()
    if not state.submission:
        use_course(Course.find())  # a later cell may change the working directory
    has_timings = True
    if isinstance(chapter, str):
        lesson = find_lesson(chapter)
        manifest, has_timings = lesson.manifest, has_recordings(lesson)
        chapter, min_arch, card = manifest.chapter, min_arch or manifest.min_arch, card or manifest.card
    state.judge.choose_card(card)
    if state.submission:
        return
    shell = get_ipython()
    if shell is None:
        raise RuntimeError("setup() belongs in a notebook. In a script, use autograder.simulate.")
    shell.register_magics(CourseMagics)
    shell.events.register("pre_run_cell", state.history.before_cell)
    shell.events.register("post_run_cell", name_the_remedy)
    shell.set_custom_exc((KeyboardInterrupt,), show_interrupt)
    serve_kernels(NotebookHost())
    idle_gpu = state.judge.idle_gpu()
    if (gpu := state.judge.gpu) and gpu.target.arch < (min_arch or KernelExercise.min_arch):
        idle_gpu = gpu.name
        state.judge.close()
        state.judge = Judge("sim", card=card)
    if gpu := state.judge.gpu:
        device = f"Kernels run on your {gpu.name}."
    else:
        device = f"This notebook is for a card with other instructions than your {idle_gpu}. " * bool(idle_gpu)
        device += f"Kernels run on the simulator, on your CPU, which plays the {state.judge.card().name}."
        device += " Your kernels' times are estimates. Other timings name their GPU." if has_timings else ""
    reading = find_chapter(chapter) if chapter else None
    page = render("welcome.html", device=device, chapter=reading, link=reading and reading.link())
    display({"text/plain": device, "text/html": page}, raw=True)


def quiz(address: str) -> None:
    """Show questions whose choices unfold into their explanations. The browser remembers your answers."""
    questions = find_quiz(address)
    text = "\n".join(question.ask for question in questions)
    display({"text/plain": text, "text/html": render("quiz.html", address=address, questions=questions)}, raw=True)
