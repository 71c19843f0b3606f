"""A term as 0.2.0 stored it: chosen marks, sections, slip days, markers, an excusal and a drop."""

import shutil
from pathlib import Path

import pytest
from class_files import Class


@pytest.fixture
def room(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("term-0.2.0.tar.xz"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return Class(tmp_path)


def test_it_gives_the_totals_that_it_gave_then(room):
    room.run("export")
    columns = ("section", "total", "slip_days_left", "status")
    assert {row["student_id"]: tuple(map(row.get, columns)) for row in room.table("term-grades.csv")} == {
        "complete": ("Morning", "100", "1", "final"),
        "excused_work": ("Morning", "", "1", "excused"),
        "late_work": ("Evening", "82.5", "0", "final"),
        "left_early": ("Evening", "", "1", "dropped"),
        "wrong_roofline": ("Morning", "41.67", "1", "final"),
    }
