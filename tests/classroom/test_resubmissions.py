"""Second uploads, drafts and links: the latest of each notebook is kept, and so are the instructor's repairs."""

import json
import shutil

import pytest
from class_files import CANVAS_ROSTER, GRADE, NOTEBOOK, room_fixture  # noqa: F401
from stock_nbgrader import nbgrader

from autograder.classroom.records.store import Receipt
from autograder.course import Course

OTHER = "day03_vector_add"
MOODLE = "Complete Answers_11_assignsubmission_file_/"


@pytest.fixture
def week(room):
    """A week of two notebooks, as far as an import can tell."""
    shutil.copy(Course.shipped().root / f"release/week1/{OTHER}.ipynb", room.root / "release/week1")
    room.run("roster", room.file("roster.csv", CANVAS_ROSTER))
    return room


def version(notebook, label):
    data = json.loads((Course.shipped().root / f"release/week1/{notebook}.ipynb").read_text())
    return json.dumps(data | {"label": label})


def labels(room):
    return sorted(json.loads(path.read_text())["label"] for path in room.root.glob("submitted/complete/week1/*.ipynb"))


def upload(room, files, *options, prefix=MOODLE, exit_code=0):
    download = room.zip({prefix + name: text for name, text in files.items()})
    return room.run("import", "week1", download, *options, exit_code=exit_code)


def worksheet(room, time, status="Submitted for grading"):
    text = f"Identifier,Username,Status,Last modified (submission)\nParticipant 11,complete,{status},{time} UTC\n"
    return "--times", room.file("worksheet.csv", text)


def repair(room, name, notebook):
    room.file(f"submitted/complete/week1/{name}", version(notebook, "repaired"))


@pytest.mark.parametrize("name", ["a.ipynb", "b.ipynb", "mended.ipynb"])
def test_a_second_upload_replaces_its_own_notebook_alone_whatever_its_name(week, name):
    upload(week, {"a.ipynb": version(NOTEBOOK, "first"), "b.ipynb": version(OTHER, "other")})
    assert f"complete: replaced {NOTEBOOK}; kept {OTHER}." in upload(week, {name: version(NOTEBOOK, "mended")})
    assert labels(week) == ["mended", "other"]


def test_a_repair_outlives_the_same_download_and_a_change_to_another_notebook(week):
    files = {"a.ipynb": version(NOTEBOOK, "first"), "b.ipynb": version(OTHER, "other")}
    upload(week, files)
    repair(week, "a.ipynb", NOTEBOOK)
    assert "1 unchanged" in upload(week, files)
    upload(week, files | {"b.ipynb": version(OTHER, "second")})
    assert labels(week) == ["repaired", "second"]


def test_a_repair_made_under_the_first_release_outlives_the_same_download(week):
    files, prefix = {"a.ipynb": version(NOTEBOOK, "first")}, "a_101_1_"
    upload(week, files, prefix=prefix)
    Receipt(lms="canvas", lms_id="101", uploads={"a.ipynb": prefix}).save(week.root, "week1", "complete")
    repair(week, "a.ipynb", NOTEBOOK)
    upload(week, files, prefix=prefix)
    assert labels(week) == ["repaired"]


def test_a_mended_time_outlives_the_same_worksheet(week):
    files, times = {"a.ipynb": version(NOTEBOOK, "first")}, worksheet(week, "2026-01-07 10:00")
    upload(week, files, *times)
    stamp = week.file("submitted/complete/week1/timestamp.txt", "2026-01-05 10:00:00 UTC")
    upload(week, files, *times)
    assert stamp.read_text() == "2026-01-05 10:00:00 UTC"


def test_a_refused_upload_that_was_mended_is_not_refused_again(week):
    upload(week, {"a.zip": "cut short"}, exit_code=1)
    week.submit("complete", week.work())
    upload(week, {"a.zip": "cut short"})
    assert week.exported()["complete"] == ("", "ungraded")


def test_an_older_download_does_not_replace_later_work(week):
    for label in ("first", "second"):
        upload(week, {"a.ipynb": version(NOTEBOOK, label)})
    assert "is older" in upload(week, {"a.ipynb": version(NOTEBOOK, "first")}, exit_code=1)
    assert labels(week) == ["second"]


def test_a_student_can_go_back_to_earlier_work(week):
    for number, label in enumerate(("first", "second", "first"), start=1):
        upload(week, {"a.ipynb": version(NOTEBOOK, label)}, prefix=f"a_101_{number}_")
    assert labels(week) == ["first"]


def test_a_second_upload_of_the_wrong_file_needs_attention_and_replaces_nothing(week):
    upload(week, {"a.ipynb": version(NOTEBOOK, "first")})
    upload(week, {"a.ipynb": '{"cells": []}'}, exit_code=1)
    assert labels(week) == ["first"]
    assert week.exported()["complete"] == ("", "attention")


@pytest.mark.parametrize("with_old_worksheet", [False, True])
def test_a_second_upload_has_no_score_until_its_time_is_known(room, with_old_worksheet):
    room.run("roster", room.file("roster.csv", CANVAS_ROSTER))
    room.run("due", "week1", "2026-01-05 12:00 UTC", "--penalty", "10")
    first, second = worksheet(room, "2026-01-06 10:00"), {"a.ipynb": room.work()}
    upload(room, {"a.ipynb": room.work("roofline")}, *first)
    upload(room, second, *first if with_old_worksheet else ())
    room.run(*GRADE, exit_code=1)
    assert room.exported()["complete"] == ("", "attention")
    upload(room, second, *worksheet(room, "2026-01-07 10:00"))
    assert room.exported()["complete"] == ("4.8", "graded")


def test_a_draft_is_taken_only_when_asked_for(week):
    files = {"a.ipynb": version(NOTEBOOK, "draft")}
    times = worksheet(week, "2026-01-06 10:00", "Draft (not submitted) - Assignment is overdue")
    assert "is a draft" in upload(week, files, *times, exit_code=1)
    upload(week, files, exit_code=1)  # the worksheet is remembered
    assert (labels(week), week.exported()["complete"]) == ([], ("", "attention"))
    upload(week, files, *times, "--drafts")
    upload(week, files, *times)
    assert (labels(week), week.exported()["complete"]) == (["draft"], ("", "ungraded"))


@pytest.mark.parametrize("link", ["complete/a.ipynb", "complete"])
def test_a_link_in_a_folder_is_named_and_not_followed(week, tmp_path, link):
    folder = tmp_path / "download"
    for path in (folder / "wrong_roofline", (folder / link).parent):
        path.mkdir(parents=True, exist_ok=True)
    (folder / "wrong_roofline/a.ipynb").write_bytes(week.work())
    (folder / link).symlink_to(folder / link.replace("complete", "wrong_roofline"))
    assert "is a link" in week.run("import", "week1", folder, exit_code=1)
    assert (labels(week), week.exported()["complete"]) == ([], ("", "attention"))


def handed_in(room, student, day, files, zone="UTC"):
    folder = room.root / f"exchange/kernel-course/inbound/{student}+week1+2026-01-0{day} 10:00:00.000000 {zone}+x"
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("whole_folder", [False, True])
def test_a_link_in_the_exchange_is_not_followed(week, whole_folder):
    theirs = handed_in(week, "wrong_roofline", 1, {"a.ipynb": version(NOTEBOOK, "theirs")})
    mine = handed_in(week, "complete", 1, {})
    if whole_folder:
        mine.rmdir()
        mine.symlink_to(theirs)
    else:
        (mine / "a.ipynb").symlink_to(theirs / "a.ipynb")
    nbgrader(week.root, "collect", "week1")
    assert (labels(week), week.exported()["complete"]) == ([], ("", "attention"))


def test_collecting_an_update_keeps_the_other_notebooks_and_the_earlier_work(week):
    handed_in(week, "complete", 1, {"a.ipynb": version(NOTEBOOK, "first"), "b.ipynb": version(OTHER, "other")})
    nbgrader(week.root, "collect", "week1")
    handed_in(week, "complete", 2, {"a.ipynb": version(NOTEBOOK, "second")})
    nbgrader(week.root, "collect", "week1")
    assert labels(week) == ["other", "second"]
    assert '"first"' in (week.root / "class/week1/replaced/complete/1/a.ipynb").read_text()


def test_the_exchanges_own_zone_is_understood(week):
    handed_in(week, "complete", 1, {"a.ipynb": version(NOTEBOOK, "first")}, "AEDT")
    nbgrader(week.root, "collect", "week1", "--Exchange.timezone=Australia/Sydney")
    assert (week.root / "submitted/complete/week1/timestamp.txt").read_text() == "2025-12-31 23:00:00.000000 UTC"
