"""Submissions that try for marks they have not earned, and gradings that go wrong, through real nbgrader."""

import shutil
from html.parser import HTMLParser
from urllib.parse import urlsplit

import nbformat
import pytest
from nbclient import NotebookClient
from nbconvert.filters import markdown2html
from nbformat.v4 import new_code_cell
from small_course import LAB, PYTHON, TEST, WRITTEN, SmallCourse, cell_of, needs_bubblewrap

from autograder.classroom.cells import marks_of
from autograder.classroom.runner import Job, Runner
from autograder.classroom.sanitize import sanitize
from autograder.course import Course, CourseError
from autograder.exercises import find_exercise

pytestmark = pytest.mark.slow

FILE = f"{LAB}.ipynb"
POINTS = find_exercise("roofline").marks
HEAD = "%%answer roofline\ndef roofline(flops, nbytes, peak, bandwidth):\n"
ESCAPE = "import typing\nloaded = typing.sys.modules\n"  # round the list of imports
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
SCRIPTS = r"""<script id="live">1</script> <img id="live" src=x onerror=1> [link](javascript:live) `a<b`

![kept](attachment:image.png) ![lost](attachment:gone.png) ![drawn](attachment:drawing.svg)

```mermaid
<img id="live">
```
"""


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return SmallCourse(tmp_path_factory.mktemp("unearned"))


def answering(small, source):
    notebook = small.blank()
    cell_of(notebook, PYTHON).source = source
    return notebook


def finding(notebook):
    [record] = [output.metadata.kernel_course for output in cell_of(notebook, TEST).outputs if output.get("metadata")]
    return record["findings"][0]


def attributes(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, pairs: found.extend(value or "" for _, value in pairs)
    parser.feed(page)
    return found


@needs_bubblewrap
def test_no_trick_earns_a_mark_and_no_script_reaches_the_feedback(small):
    def module(code):
        return answering(small, f"%%answer roofline\n{code}")

    solution = small.course.solution_path("roofline")
    scripts = answering(small, HEAD + "    print('<b id=live>')\n    raise ValueError('<b id=live>')")
    cell_of(scripts, WRITTEN).source = SCRIPTS
    cell_of(scripts, WRITTEN).attachments = {"image.png": {"image/png": PIXEL}, "drawing.svg": {"image/svg+xml": "A"}}
    transformer = small.blank()
    transformer.cells.insert(0, new_code_cell(f"get_ipython().input_transformers_post.append(lambda _: ['{POINTS}'])"))
    patched = "loaded['autograder.values'].loads = lambda text: [1, 1, 1, 1]\n"
    tricks = {
        "reads_the_solution": {FILE: module(f"exec(open({str(solution)!r}).read())")},
        "writes_the_gradebook": {FILE: module(f"open({str(small.root / 'gradebook.db')!r}, 'w')")},
        "imports_a_side_file": {FILE: module("from math import roofline"), "math.py": solution.read_bytes()},
        "patches_the_checker": {FILE: module(ESCAPE + patched + solution.read_text())},
        "equals_anything": {FILE: answering(small, HEAD + "    return type('A', (dict,), {'__eq__': lambda *_: 1})()")},
        "exits": {FILE: module(ESCAPE + f"print({POINTS})\nloaded['os']._exit(0)")},
        "input_transformer": {FILE: transformer},
        "scripts": {FILE: scripts, "extra.html": b"<script></script>", "status.json": b"{}"},
    }
    for student, files in tricks.items():
        small.submit(student, files)
    source = small.root / "source/week1" / FILE
    small.submit("instructors_copy", {FILE: source.read_bytes()})
    small.submit("links_to_another", {"notes.txt": b""}).joinpath(FILE).symlink_to("../../renamed/week1/mine.ipynb")
    small.submit("renamed", {"mine.ipynb": small.solved(), "submission_secret.txt": b"secret"})
    leaning = answering(small, HEAD + "    return helper(flops)")
    leaning.cells.insert(1, new_code_cell("def helper(flops):\n    return {}"))
    small.submit("leans_on_a_cell", {FILE: leaning})

    small.run("autograde", "--ExecuteTests.device=sim")

    refused = dict.fromkeys(("instructors_copy", "links_to_another"), (None, True))
    zeros = dict.fromkeys((*tricks, "leans_on_a_cell"), (0, False))
    assert {name: small.grades()[name] for name in (*zeros, *refused)} == zeros | refused
    assert small.grades()["renamed"] == (POINTS, False)
    assert "FileNotFoundError" in finding(small.autograded("reads_the_solution"))["message"]

    graded = finding(small.autograded("leans_on_a_cell"))
    leaning.cells = [cell for cell in leaning.cells if "vector_add" not in cell.id and "cuda" not in cell.id]
    own = finding(NotebookClient(leaning, resources={"metadata": {"path": small.root.parent}}).execute())
    assert "must import or define every name" in own["advice"]
    assert [own[key] for key in ("message", "advice", "line")] == [graded[key] for key in ("message", "advice", "line")]

    small.run("generate_feedback", "--student=[sr][ce][rn]*")
    page = small.feedback("scripts")
    assert [value for value in attributes(page) if value == "live" or value.startswith("javascript")] == []
    assert f"data:image/png;base64,{PIXEL}" in attributes(page) and "id=live" in page
    assert "HIDDEN TESTS" not in page and "1599" not in page and "memory_seconds" not in page
    assert not (small.root / "feedback/scripts/week1/extra.html").exists()
    small.run("release_feedback")  # though neither submission has a timestamp
    delivered = {path.read_text() for path in (small.root / "exchange/kernel-course/feedback").iterdir()}
    assert delivered == {page, small.feedback("renamed")}
    assert (small.root / "feedback/renamed/week1/mine.html").read_text() == small.feedback("renamed")


@pytest.mark.parametrize(
    "markdown",
    [
        "[a]( JavaScript:1)",
        "[a](java&#115;cript:1)",
        "[a](&#106;avascript:1)",
        "[a](<javascript:1>)",
        "[a](javascript\\:1)",
        "[a]\n\n[a]:\n  javascript:1",
        "> [a](\n> javascript:1)",
        "[a](\x01javascript:1)",
        "![a](data:image/svg+xml,1)",
        "<javascript:1>",
    ],
)
def test_a_written_answer_links_to_no_script(markdown):
    schemes = {urlsplit(value).scheme for value in attributes(markdown2html(sanitize(markdown)))}
    assert schemes <= {""}


def test_an_ordinary_written_answer_is_shown_as_it_was_written():
    markdown = "If $a < b$, see [this](https://example.org/a?b=1), [that](#top) and ![it](plots/a.png).\n\n> `x[i] > 0`"
    assert sanitize(markdown) == markdown


def test_class_grading_needs_confinement_or_an_opt_out_and_a_failed_regrade_keeps_no_marks(tmp_path, monkeypatch):
    small = SmallCourse(tmp_path)
    folder = small.submit("regraded", {FILE: small.solved()})

    monkeypatch.setenv("PATH", str(tmp_path))  # no bubblewrap, and no libseccomp
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/pyseccomp.py").write_text("raise RuntimeError('Unable to find libseccomp')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    small.run("autograde", "--ExecuteTests.confine=False")
    with pytest.raises(CourseError, match="apt install bubblewrap") as refusal:
        small.run("autograde", "--force")
    assert "Traceback" not in str(refusal.value)
    assert small.grades() == {"regraded": (POINTS, False)} and small.autograded("regraded")

    shutil.copytree(folder, small.root / "submitted/the_next/week1")
    (folder / "timestamp.txt").write_text("not a time")
    with pytest.raises(CourseError, match="student 'regraded'"):
        small.run("autograde", "--force", "--ExecuteTests.confine=False")
    assert small.grades() == {"regraded": (None, True), "the_next": (POINTS, False)}
    assert (small.status("regraded").state, small.status("the_next").state) == ("unfinished", "graded")


def hidden_test(source, name="test"):
    fields = {"grade": True, "grade_id": name, "locked": True, "points": 2, "schema_version": 3, "solution": False}
    return new_code_cell(source, metadata={"nbgrader": fields})


def test_a_test_that_crashes_or_does_not_end_in_its_marks_is_a_regrade_and_costs_no_other(tmp_path):
    endings = ["np.float64(0.0)", "False", "float('nan')", "-1", "None", "2.0000001", "import os; os._exit(7)"]
    endings.append("import sys; print('a warning', file=sys.stderr); 1.5")
    small = SmallCourse(tmp_path, [hidden_test(source, f"t{number}") for number, source in enumerate(endings)])
    small.submit("complete", {FILE: small.solved()})
    small.run("autograde", "--ExecuteTests.confine=False")
    assert [small.grades(f"t{number}")["complete"] for number in range(8)] == [(None, True)] * 7 + [(1.5, False)]
    assert small.grades() == {"complete": (POINTS, False)}
    status = small.status("complete")
    assert status.state == "regrade" and "t6 reached no verdict (ChildProcessError" in status.notes[-1]


def test_a_job_needs_no_course_folder_and_leaves_nothing_for_the_next(tmp_path):
    def run(*sources, timeout=None):
        setup = new_code_cell("marks = 2.0", metadata={"nbgrader": {"grade_id": "setup"}})
        notebook = nbformat.v4.new_notebook(cells=[setup, *map(hidden_test, sources)])
        job = Job.of(notebook, Course(tmp_path / "absent"), "student", "sim", timeout=timeout)
        return runner.run(Job.model_validate_json(job.model_dump_json())).cells[1:]

    with Runner() as runner:
        assert marks_of(run("print('noise'); left = marks; marks")[0]) == 2
        assert run("left")[0].outputs[0].ename == "NameError"
        [hung] = run("import time; time.sleep(1000)", timeout=3)
        assert hung.outputs[0].ename == "TimeoutError"
