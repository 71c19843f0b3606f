"""One round of a class as people click through it: real JupyterLab and Formgrader on loopback, in Chromium."""

import os
import re
import sys

from lab_browser import expect, served
from small_course import LAB, TEST, WRITTEN, SmallCourse, needs_bubblewrap

from autograder.lab import DATA

ANSWER = "Memory-bound: each weight is read once. <img id=live>"


def jupyterlab(browser, folder, home):
    """A server of one person's own, with the checkout's extension."""
    home.mkdir(exist_ok=True)
    paths = {"JUPYTER_PATH": str(DATA / "share/jupyter"), "JUPYTER_CONFIG_PATH": str(DATA / "etc/jupyter")}
    command = [sys.executable, "-m", "jupyterlab", "--allow-root"]
    return served(browser, command, folder, home, PATH=f"{sys.prefix}/bin:{os.environ['PATH']}", **paths)


def from_the_menu(page, item, absent):
    """Choose an item of nbgrader's menu, which must lack another role's."""
    page.get_by_role("menuitem", name="Nbgrader").click()
    chosen = page.get_by_role("menuitem", name=item, exact=True)
    chosen.wait_for()
    assert page.get_by_role("menuitem", name=absent).count() == 0
    chosen.click()


def press(frame, icon):
    """Click one of Formgrader's buttons, and close the dialog that reports its success."""
    frame.locator(f"td .glyphicon-{icon}").first.click()
    frame.locator("#success-modal").get_by_text("OK", exact=True).click()
    frame.locator(".modal-backdrop").wait_for(state="detached")


@needs_bubblewrap
def test_a_written_answer_is_released_fetched_submitted_and_marked(browser, tmp_path):
    small, desk = SmallCourse(tmp_path), tmp_path / "desk"
    desk.mkdir()
    (desk / "nbgrader_config.py").write_text(
        f"c.CourseDirectory.course_id = 'kernel-course'\nc.Exchange.root = {str(small.root / 'exchange')!r}\n"
    )
    with jupyterlab(browser, small.root, tmp_path / "instructor") as instructor:
        from_the_menu(instructor, "Formgrader", absent="Assignment List")
        formgrader = instructor.frame_locator("iframe")
        press(formgrader, "cloud-upload")

        with jupyterlab(browser, desk, tmp_path / "student") as student:
            from_the_menu(student, "Assignment List", absent="Formgrader")
            student.locator("#released_assignments_list").get_by_role("button", name="Fetch").click()
            fetched = student.locator("#fetched_assignments_list")
            fetched.get_by_text("week1").click()
            fetched.get_by_text(LAB, exact=True).click()
            student.locator(".jp-RenderedMarkdown", has_text="YOUR ANSWER HERE").dblclick()
            student.locator(".jp-MarkdownCell.jp-mod-active .cm-content").fill(ANSWER)
            with student.expect_response(lambda r: r.request.method == "PUT" and f"{LAB}.ipynb" in r.url):
                student.keyboard.press("Control+s")
            student.get_by_role("tab", name="Assignments").click()
            fetched.get_by_role("button", name="Submit").click()
            student.locator("#submitted_assignments_list").get_by_text("week1").wait_for()

        press(formgrader, "cloud-download")
        formgrader.locator("td.num-submissions a").click()
        press(formgrader, "flash")
        [name] = small.grades()
        assert small.grades(TEST) == {name: (0, False)} and small.grades(WRITTEN) == {name: (None, True)}

        formgrader.get_by_role("link", name="Manual Grading").click()
        for link in ("week1", LAB, "Submission #1"):
            formgrader.locator("td").get_by_role("link", name=link).click()
        answer = formgrader.locator(".nbgrader_cell", has_text="each weight is read once")
        score = answer.locator("input.score")
        expect(score).to_have_class(re.compile("needs_manual_grade"))
        assert formgrader.locator("#live").count() == 0
        for field, text, saved in ((score, "3", "grade"), (answer.locator("textarea"), "Give the bytes.", "comment")):
            field.fill(text)
            with instructor.expect_response(lambda r, saved=saved: f"/api/{saved}/" in r.url):
                field.blur()
        assert small.grades(WRITTEN) == {name: (3, False)}

    small.run("generate_feedback")
    assert "Give the bytes." in small.feedback(name) and "Score: 3.0 / 4.0" in small.feedback(name)
