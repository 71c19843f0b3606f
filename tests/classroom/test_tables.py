"""Rosters, dates and extensions, as people type them and spreadsheets save them."""

import unicodedata
from datetime import UTC, date, datetime

import openpyxl
import pytest
from class_files import CANVAS_ROSTER, room_fixture  # noqa: F401

from autograder.classroom.lms import tables
from autograder.classroom.lms.roster import Person, read_roster
from autograder.classroom.records.lateness import days_late
from autograder.classroom.records.store import LatePolicy
from autograder.classroom.records.times import read_extension, read_time
from autograder.course import CourseError

ROSTER = (
    "id,first_name,last_name,email\naccented,Accentué,Naïve,accented@example.edu\n007,Leading,Zeros,z@example.edu\n"
)
PEOPLE = [
    Person("accented", "Accentué", "Naïve", "accented@example.edu"),
    Person("007", "Leading", "Zeros", "z@example.edu"),
]
NEW_YORK = "America/New_York"
WRITERS = ("export", "feedback", "page", "handout")


def roster(tmp_path, text, encoding="utf-8"):
    (tmp_path / "roster.csv").write_bytes(text.encode(encoding))
    return read_roster(tmp_path / "roster.csv", encoding)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        ROSTER,
        "\ufeff" + ROSTER,
        *(ROSTER.replace(",", separator) for separator in (";", "\t", "|", ", ")),
        *(ROSTER.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n", "\n,,,\n", ",,\n")),
        ROSTER.replace("id,first_name,last_name,email", "ID,First Name,Surname,E-mail"),
        ROSTER.replace("\naccented,", "\n Accented ,"),
        "GPU kernels, autumn\n\n" + ROSTER,
        "sep=;\n" + ROSTER.replace(",", ";"),
        ROSTER + ROSTER,
    ],
)
def test_every_spelling_of_a_roster_gives_the_same_students(tmp_path, text):
    assert roster(tmp_path, text) == PEOPLE


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_excels_encodings_need_no_flag(tmp_path, encoding):
    (tmp_path / "roster.csv").write_bytes(ROSTER.encode(encoding))
    assert read_roster(tmp_path / "roster.csv") == PEOPLE


def test_another_encoding_is_read_when_it_is_named(tmp_path):
    assert roster(tmp_path, ROSTER, "utf-16-le") == PEOPLE
    with pytest.raises(CourseError, match="--encoding utf-16-le"):
        read_roster(tmp_path / "roster.csv")


def workbook(path, formats=None, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cell, number_format in (formats or {}).items():
        sheet[cell].number_format = number_format
    book.save(path)
    return path


def test_a_workbook_gives_the_same_students_as_a_csv_file(tmp_path):
    rows = [["Autumn"], *(line.split(",") for line in ROSTER.splitlines())]
    rows[3][0] = 7
    assert read_roster(workbook(tmp_path / "a.xlsx", {"A4": "000"}, notes=[["Room 4"]], students=rows)) == PEOPLE


def test_a_workbook_with_two_rosters_is_refused(tmp_path):
    with pytest.raises(CourseError, match="sheets autumn and spring"):
        read_roster(workbook(tmp_path / "a.xlsx", autumn=[["id"], ["a"]], spring=[["id"], ["b"]]))


def test_a_damaged_workbook_is_refused(tmp_path):
    path = workbook(tmp_path / "a.xlsx", students=[["id"], ["a"]])
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(CourseError, match="cannot be read as .xlsx"):
        read_roster(path)


def test_the_rosters_of_canvas_and_moodle(tmp_path):
    assert roster(tmp_path, CANVAS_ROSTER.replace(",102,", ",102.0,")) == [
        Person("complete", "Complete", "Answers", "", "101"),
        Person("wrong_roofline", "Wrong", "Roofline", "", "102"),
        Person("no_submission", "No", "Submission", "", "103"),
    ]
    moodle = '"First name","Last name","ID number","Email address",Groups\nOff by,One,,Off@example.edu,\n'
    assert roster(tmp_path, moodle) == [Person("off@example.edu", "Off by", "One", "Off@example.edu")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "needs a header row"),
        ("first,last\nOnly,Names\n", "needs a header row with one of the columns: username, id, email"),
        ("id,email\n", "lists no students"),
        ("id,name\n,No Id\n", "line 2: 'No Id' has no id"),
        ("id,name\ntwice,One Name\nTwice,Another Name\n", "line 3: twice is also at .*line 2"),
        ("id,ID\na,b\n", "two columns are headed"),
        ("id,name\nunquoted,Comma, Unquoted\n", "line 2 has more cells"),
        ('id,name\nopen,"Open Quote\nnext,Next Row\n', "line 2: its quotes do not pair up"),
        ("id\n1.23457E+11\n", "a spreadsheet has rounded"),
        *((f"id\n{name}\n", "cannot be an id") for name in ("../up", "a*", "=1+1", "two words", ".hidden")),
    ],
)
def test_a_roster_that_is_wrong_or_ambiguous_is_refused_by_line(tmp_path, text, words):
    with pytest.raises(CourseError, match=words):
        roster(tmp_path, text)


def test_a_table_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(tables.MAX_TABLE_BYTES + 1)
    with pytest.raises(CourseError, match="larger than 20 MiB"):
        read_roster(tmp_path / "huge.csv")


def test_a_second_roster_updates_students_and_doubles_none(room):
    with room.gradebook() as gradebook:
        gradebook.add_student("Mixed_Case", email="kept@example.edu")
    decomposed = unicodedata.normalize("NFD", "accentué")
    room.run("roster", room.file("a.csv", "id,last\nmixed_case,Old\naccentué,Old\n"))
    assert "of whom 0 new" in room.run(
        "roster", room.file("b.csv", f"id,last,email\nMIXED_CASE,New,\n{decomposed},New,\n")
    )
    assert room.exported("last_name", "email") == {"Mixed_Case": ("New", "kept@example.edu"), "accentué": ("New", "")}


@pytest.mark.parametrize(
    ("rosters", "ids"),
    [
        (["0012345,Lost Zeros,z@example.edu\n12345,Lost Zeros,z@example.edu"], ["0012345"]),
        (["0012345,Lost Zeros,z@example.edu", "12345,Lost Zeros,z@example.edu"], ["0012345"]),
        (["12345,Lost Zeros,", "0012345,Lost Zeros,"], ["12345"]),
        (["12345,New Id,n@example.edu", "new_id,New Id,n@example.edu"], ["12345"]),
        (["007,One Student,a@example.edu", "7,Another Student,b@example.edu"], ["007", "7"]),
    ],
)
def test_ids_are_one_student_when_the_details_say_so(room, rosters, ids):
    for rows in rosters:
        room.run("roster", room.file("roster.csv", f"id,name,email\n{rows}\n"))
    assert [*room.exported()] == ids


def test_work_finds_a_student_without_their_leading_zeros(room):
    room.run("roster", room.file("roster.csv", ROSTER))
    assert "007: new" in room.run("import", "week1", room.zip({"7/a.ipynb": "a"}))


@pytest.mark.parametrize(
    "text",
    [
        "2026-10-05 23:59",
        "2026-10-05",
        "2026/10/05 11:59 pm",
        "2026-10-05 23:59:00 -0400",
        "2026-10-05T23:59-04:00",
        "2026-10-05 22:59:00 -0500",
        "2026-10-06T03:59Z",
        "2026-10-06 05:59 UTC+2",
        "2026-10-06 05:59 Europe/Berlin",
        "2026-10-05 23:59 EDT",
        "Monday, 5 October 2026, 11:59 PM",
        "Oct 5, 2026 at 11:59pm",
    ],
)
def test_every_spelling_of_a_deadline_is_the_same_instant(text):
    assert read_time(text, NEW_YORK, deadline=True) == utc(2026, 10, 6, 3, 59)


@pytest.mark.parametrize(
    ("text", "zone", "words"),
    [
        ("05/10/2026 12:00", NEW_YORK, "could be 10 May or 05 October"),
        ("5 October", NEW_YORK, "four-digit year"),
        ("26-10-05 20:26", NEW_YORK, "could be|four-digit year"),
        ("46300", NEW_YORK, "not a date|four-digit year"),
        ("soon", NEW_YORK, "not a date"),
        ("2026-10-05 23:59", None, "Which time zone"),
        ("2026-10-05 23:59", "EST", "not a time zone"),
        ("2026-10-05 23:59 EST", NEW_YORK, "is on EDT then"),
        ("2026-03-08 02:30", NEW_YORK, "does not exist"),
        ("2026-11-01 01:30", NEW_YORK, "comes twice.*-0400 or -0500"),
    ],
)
def test_a_doubtful_date_is_never_guessed(text, zone, words):
    with pytest.raises(CourseError, match=words):
        read_time(text, zone, deadline=True)


def test_days_of_an_extension_keep_the_time_of_day_when_the_clocks_change():
    due = read_time("2026-10-31 23:59", NEW_YORK, deadline=True)
    assert read_extension("2 days", due, NEW_YORK) == utc(2026, 11, 3, 4, 59)
    assert read_extension("48h", due, NEW_YORK) == utc(2026, 11, 3, 3, 59)


@pytest.mark.parametrize(
    ("submitted", "grace", "days"),
    [
        ((5, 23, 59, 59), 0, 0),
        ((6, 0, 0), 0, 1),
        ((6, 0, 14), 15, 0),
        ((6, 0, 15), 15, 1),
        ((6, 23, 59, 59), 0, 1),
        ((7, 0, 0), 15, 2),
    ],
)
def test_each_day_begun_is_a_day_late(submitted, grace, days):
    assert days_late(utc(2026, 10, *submitted), utc(2026, 10, 5, 23, 59), grace) == days


@pytest.fixture
def due(room):
    room.run("roster", room.file("roster.csv", CANVAS_ROSTER))
    room.run("due", "week1", "2026-10-05 23:59", "--zone", NEW_YORK)
    return room


@pytest.mark.parametrize(
    "text",
    [
        "student,until\ncomplete,2026-10-07 23:59\n",
        "\ufeffExtensions\nUsername;New deadline;Reason\n\nCOMPLETE;7 Oct 2026;ill, with a note\n",
        'Name,Days,Assignment\n"Answers, Complete",2,Week 1\n',
        "ID\tExtension\n101\t48 hours\n",
    ],
)
def test_every_spelling_of_an_extension_is_the_same(due, text):
    assert "complete has until Wed 2026-10-07 23:59 EDT" in due.run(
        "extend", "week1", "--file", due.file("e.csv", text)
    )
    assert LatePolicy.load(due.root, "week1").extensions == {"complete": utc(2026, 10, 8, 3, 59)}


@pytest.mark.parametrize("until", [date(2026, 10, 7), datetime(2026, 10, 7, 23, 59)])
def test_a_workbooks_dates_are_read_in_the_weeks_zone(due, until):
    due.run("extend", "week1", "--file", workbook(due.root / "e.xlsx", extensions=[["id", "until"], [101, until]]))
    assert LatePolicy.load(due.root, "week1").extensions == {"complete": utc(2026, 10, 8, 3, 59)}


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("stranger,2 days", "'stranger' is not on the roster"),
        ("wrong_roofline,2", "'2' needs a unit"),
        ("wrong_roofline,2026-09-07", "before the due date"),
        ("complete,3 days", "already has another extension"),
    ],
)
def test_one_bad_row_grants_no_extension(due, row, words):
    with pytest.raises(CourseError, match=f"line 3: .*{words}"):
        due.run("extend", "week1", "--file", due.file("e.csv", f"student,until\ncomplete,2 days\n{row}\n"))
    assert LatePolicy.load(due.root, "week1").extensions == {}


@pytest.mark.parametrize(
    ("command", "text", "words"),
    [
        ("extend week1 --file", "student,days\n", "lists no extensions for week1"),
        ("extend week1 --file", "student,days\n,2\n", "line 2 names no student"),
        *(
            ("extend 1 --file", f"id,days\n101,{days}\n", "not a number of days")
            for days in ("n/a", "-2", "2026-10-07")
        ),
        ("import week1 . --times", "id,submitted\n101,\n", "holds no submission times"),
        ("extend week9 --file", "", "no assignment 'week9'"),
    ],
)
def test_a_table_that_would_change_nothing_says_why(due, command, text, words):
    with pytest.raises(CourseError, match=words):
        due.run(*command.split(), due.file("table.csv", text))


def test_a_date_or_a_length_needs_no_quotes(due):
    assert "due Tue 2026-10-06 17:00 EDT" in due.run("due", "week1/", "6", "Oct", "2026", "5", "pm")
    assert "complete has until Thu 2026-10-08 05:00 EDT" in due.run("extend", "1", "complete", "1,5", "days")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["due", "week1", "--grace", 10**17], "which is a week"),
        (["due", "week1", "--zone", ""], "not a time zone"),
        (["extend", "week1", "complete", "2 months"], "needs a unit of weeks"),
        (["import", "week1", ".", "--zone", NEW_YORK], "--times"),
        *(([command, "week1", "--to", "gradebook.db"], "exists, and is not a") for command in WRITERS),
        *(([command, "week1", "--to", "absent/out"], "no folder absent") for command in WRITERS),
    ],
)
def test_a_bad_argument_changes_nothing(due, arguments, words):
    before = due.run("due", "week1")
    with pytest.raises(CourseError, match=words):
        due.run(*arguments)
    assert due.run("due", "week1") == before


def test_the_first_version_of_the_stored_terms_is_read_and_a_later_one_is_refused(room):
    (room.root / "class/week1").mkdir(parents=True)
    text = '{"version": 1, "zone": "UTC", "percent_a_day": 5, "extensions": {"a": "2026-10-08T03:59Z"}}'
    room.file("class/week1/terms.json", text)
    assert LatePolicy.load(room.root, "week1") == LatePolicy(
        zone="UTC", percent_a_day=5, extensions={"a": utc(2026, 10, 8, 3, 59)}
    )
    room.file("class/week1/terms.json", '{"version": 2, "extensions": []}')
    with pytest.raises(CourseError, match="later release"):
        room.run("due", "week1")
