import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def first_course(tmp_path_factory):
    """The folder that 0.1.0's `init` made, after its `class grade week1` on two students. Copy it to change it."""
    folder = tmp_path_factory.mktemp("first_course")
    shutil.unpack_archive(Path(__file__).with_name("course-0.1.0.tar.xz"), folder)
    return folder
