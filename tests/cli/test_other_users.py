"""What another user of the machine can get from our folders and servers."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from class_files import room_fixture  # noqa: F401

from autograder.answer import Answer
from autograder.lessons.chapters import SITE_VARIABLE
from autograder.planner.sandbox import Sandbox
from autograder.shared_cache import CACHE_VARIABLE

pytestmark = pytest.mark.slow


def test_a_new_course_folder_is_closed_to_other_users(room):
    assert room.root.stat().st_mode & 0o077 == 0


def test_a_cache_that_others_can_write_to_is_not_used(tmp_path, monkeypatch):
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o777)
    monkeypatch.setenv(CACHE_VARIABLE, str(shared))
    answer = Answer(python="import os\ndef f(): return dict(os.environ)")
    with closing(Sandbox()) as sandbox:
        [environment] = sandbox.call(answer, "f", ("os",), [[]]).values
    assert CACHE_VARIABLE in environment and str(shared) not in environment


def test_the_kernels_of_start_admit_only_those_who_hold_their_key(tmp_path):
    runtime = tmp_path / "runtime"
    environment = os.environ | {"HOME": str(tmp_path), "JUPYTER_RUNTIME_DIR": str(runtime), SITE_VARIABLE: ""}
    options = ("--folder", tmp_path / "work", "--no-browser", "--ip", "127.0.0.1", "--port", "0")
    with subprocess.Popen([sys.executable, "-m", "autograder", "start", *options], env=environment) as server:
        try:
            while not list(runtime.glob("jpserver-*-open.html")):  # written after the server's JSON
                assert server.poll() is None
                time.sleep(0.1)
            contact = json.loads(next(runtime.glob("jpserver-*.json")).read_text())
            request = Request(f"{contact['url']}api/kernels", b"{}", {"Authorization": f"token {contact['token']}"})
            kernel = json.load(build_opener(ProxyHandler({})).open(request))
            connection = json.loads((runtime / f"kernel-{kernel['id']}.json").read_text())
        finally:
            server.terminate()
    assert connection.get("curve_secretkey")
