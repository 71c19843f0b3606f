"""Downloads from Canvas and Moodle, and zips that are too large, broken or hostile."""

import io
import zipfile

import pytest
from class_files import CANVAS_ROSTER, room_fixture  # noqa: F401

from autograder.classroom.lms import archives
from autograder.classroom.lms.feedback import feedback_prefix
from autograder.classroom.records.store import Receipt
from autograder.course import CourseError

WORKSHEET = """\ufeffIdentifier,"Full name","Email address",Status,Grade,"Last modified (submission)"
"Participant 11","Same Name",first@example.edu,Submitted,,"Monday, 5 October 2026, 11:59 PM"
"Participant 12","Same Name",second@example.edu,Submitted,,"Tuesday, 6 October 2026, 12:05 AM"
"Participant 13","No Submission",none@example.edu,"No submission",,-
"""


@pytest.fixture
def canvas(room):
    room.run("roster", room.file("roster.csv", CANVAS_ROSTER))
    return room


def zipped(files, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def notebooks(room):
    folder = room.root / "submitted"
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.ipynb")}


def test_canvas_files_go_to_their_students_whatever_the_students_call_them(canvas):
    inner = {
        "week1/a.ipynb": "a",
        "old\\a.ipynb": "old",
        "week1/.ipynb_checkpoints/a-checkpoint.ipynb": "",
        "timestamp.txt": "2001",
    }
    download = {
        "submissions/answerscomplete_101_9001_day01_setup-1.ipynb": "1",
        "submissions/answerscomplete_101_9002_x_102_assignsubmission_file_[b].IPYNB.txt": "2",
        "submissions/answerscomplete_101_9003_102_9_c.ipynb": "3",
        "submissions/rooflinewrong_LATE_102_9004_Week 1.zip": zipped(inner),
        "__MACOSX/submissions/._answerscomplete_101_9001_day01_setup-1.ipynb": "",
    }
    assert "2 new" in canvas.run("import", "week1", canvas.zip(download))
    assert notebooks(canvas) == {
        "complete/week1/day01_setup-1.ipynb": "1",
        "complete/week1/x_102_assignsubmission_file__b_.ipynb": "2",
        "complete/week1/102_9_c.ipynb": "3",
        "wrong_roofline/week1/a.ipynb": "a",
        "wrong_roofline/week1/a (2).ipynb": "old",
    }
    assert not (canvas.root / "submitted/wrong_roofline/week1/timestamp.txt").exists()
    assert canvas.exported() == {
        "complete": ("", "ungraded"),
        "wrong_roofline": ("", "ungraded"),
        "no_submission": ("0", "missing"),
    }


def test_an_unpacked_download_and_folders_named_for_students(canvas, tmp_path):
    (tmp_path / "download/COMPLETE").mkdir(parents=True)
    (tmp_path / "download/COMPLETE/a.ipynb").write_text("a")
    (tmp_path / "download/rooflinewrong_102_9_b.ipynb").write_text("b")
    canvas.run("import", "week1", tmp_path / "download")
    assert notebooks(canvas) == {"complete/week1/a.ipynb": "a", "wrong_roofline/week1/b.ipynb": "b"}


@pytest.mark.parametrize("joint", ["_/", "/", "_"])
def test_moodles_worksheet_tells_namesakes_apart_and_gives_their_times(room, joint):
    sheet = room.file("worksheet.csv", WORKSHEET)
    room.run("roster", sheet)
    download = room.zip({f"Same Name_{n}_assignsubmission_file{joint}a_1_2_b.ipynb": str(n) for n in (11, 12)})
    assert "participant 11 matches no single student" in room.run("import", "week1", download, exit_code=1)
    assert notebooks(room) == {}
    room.run("import", "week1", download, "--times", sheet, "--zone", "Europe/Berlin")
    assert notebooks(room) == {
        "first@example.edu/week1/a_1_2_b.ipynb": "11",
        "second@example.edu/week1/a_1_2_b.ipynb": "12",
    }
    stamp = room.root / "submitted/second@example.edu/week1/timestamp.txt"
    assert stamp.read_text() == "2026-10-05 22:05:00.000000 UTC"
    receipt = Receipt.load(room.root, "week1", "second@example.edu")
    assert feedback_prefix(receipt, "second@example.edu", "day01_setup") == "Same Name_12_assignsubmission_file_/"
    room.run("export", "week1", "--lms", "moodle", exit_code=1)
    rows = [(row["Identifier"], row["Grade"], row["Status"]) for row in room.table("week1-moodle.csv")]
    assert rows == [("Participant 13", "0", "missing")]


def test_importing_again_changes_only_new_work_and_keeps_the_old(canvas):
    first = {"a_101_1_a.ipynb": "first", "b_102_2_b.ipynb": "same"}
    canvas.run("import", "week1", canvas.zip(first))
    second = {"a_101_3_a-1.ipynb": "second", "b_102_2_b.ipynb": "same"}
    assert "0 new, 1 replaced, 1 unchanged" in canvas.run("import", "week1", canvas.zip(second))
    assert notebooks(canvas) == {"complete/week1/a-1.ipynb": "second", "wrong_roofline/week1/b.ipynb": "same"}
    assert (canvas.root / "class/week1/replaced/complete/1/a.ipynb").read_text() == "first"


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.ipynb", lambda: b" " * (archives.MAX_NOTEBOOK_BYTES + 1), "larger than 20 MiB"),
        ("a.zip", lambda: zipped({"a.ipynb": b" " * (archives.MAX_NOTEBOOK_BYTES + 1)}), "larger than 20 MiB"),
        ("a.zip", lambda: zipped({f"{n}.ipynb": "" for n in range(101)}), "limit for one student, 100 notebooks"),
        ("a.zip", lambda: zipped({"../../a.ipynb": ""}), "leaves the zip"),
        ("a.zip", lambda: zipped({"a.ipynb": "text"})[:-30], "not a whole zip"),
        ("a.zip", lambda: zipped({"a.ipynb": "text"}, zipfile.ZIP_STORED).replace(b"text", b"test"), "Bad CRC"),
        ("a.zip", lambda: zipped({"a.ipynb": "text"}, zipfile.ZIP_BZIP2), "Deflate"),
        ("a.pdf", lambda: "", "no notebook in a.pdf"),
    ],
)
def test_one_students_bad_upload_is_named_and_stops_nobody_else(canvas, name, content, words):
    download = canvas.zip({f"a_101_1_{name}": content(), "b_102_2_b.ipynb": "b", "stranger_555_3_c.ipynb": "c"})
    output = canvas.run("import", "week1", download, exit_code=1)
    assert words in output and "nobody on the roster has the Canvas id 555" in output
    assert notebooks(canvas) == {"wrong_roofline/week1/b.ipynb": "b"}
    score, status, notes = canvas.exported("score", "status", "notes")["complete"]
    assert (score, status) == ("", "attention") and words in notes
    canvas.submit("complete", b"mended by the instructor")
    assert canvas.exported()["complete"] == ("", "ungraded")


@pytest.mark.parametrize("name", ["../a_101_1_a.ipynb", "/a_101_1_a.ipynb", "x\\..\\..\\a.ipynb", "C:\\a.ipynb"])
def test_a_download_with_a_path_that_leaves_it_is_refused_whole(canvas, name):
    with pytest.raises(CourseError, match="leaves the zip"):
        canvas.run("import", "week1", canvas.zip({"b_102_2_b.ipynb": "b", name: ""}))
    assert notebooks(canvas) == {}


def test_a_download_that_would_unpack_past_the_limit_is_refused_by_its_table_of_contents(canvas):
    with zipfile.ZipFile(canvas.root / "bomb.zip", "w") as archive:
        archive.writestr("a_101_1_a.ipynb", "a")
        archive.filelist[0].file_size = archives.MAX_DOWNLOAD_BYTES + 1
    with pytest.raises(CourseError, match="over the limit of 50,000 files and 8 GiB"):
        canvas.run("import", "week1", "bomb.zip")
