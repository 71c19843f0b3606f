"""Local workers, and a real Dask cluster on 127.0.0.1: who can reach them, and what killing them costs."""

import contextlib
import json
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from class_files import loopback_only, room_fixture  # noqa: F401
from nbgrader.api import Grade

from autograder.course import CourseError

pytestmark = pytest.mark.slow

distributed = pytest.importorskip("distributed")

PRIVATE = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
WRONG = {
    "complete": (),
    "wrong_both": ("gemv_python", "roofline"),
    "wrong_gemv": ("gemv_python",),
    "wrong_roofline": ("roofline",),
}


def until(found):
    for _ in range(6000):
        if result := found():
            return result
        time.sleep(0.05)
    raise TimeoutError


def marks(room):
    with room.gradebook() as gradebook:
        return sorted((grade.student.id, grade.name, grade.auto_score) for grade in gradebook.db.query(Grade))


def credentials(stem):
    """A certificate that is its own authority, as options of `dask` and of `class grade` alike."""
    cert, key = f"{stem}.pem", f"{stem}.key"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=grading"
    subprocess.run([*request.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    return "--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def running(process, module):
    """The descendants of `process` that run this module."""
    found = []
    for each in family(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [each] if module in each.cmdline() else []
    return found


@pytest.fixture
def start(tmp_path):
    environment, addresses = loopback_only(tmp_path / "watch")
    environment |= {f"DASK_DISTRIBUTED__{role}__HTTP__ROUTES": "[]" for role in ("SCHEDULER", "WORKER")}
    (tmp_path / "empty").mkdir()
    processes = []

    def start(*command, folder=tmp_path / "empty"):
        with (tmp_path / f"{len(processes)}.log").open("w") as log:
            options = {"cwd": folder, "env": environment | {"TMPDIR": str(tmp_path)}, "stdout": log, "stderr": log}
            processes.append(subprocess.Popen([sys.executable, "-m", *map(str, command)], **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
    assert addresses() <= {"127.0.0.1"}


def test_marks_equal_the_serial_runs_though_a_worker_and_then_the_driver_are_killed(room, start, tmp_path):
    contact, tls = tmp_path / "scheduler.json", credentials(tmp_path / "ours")
    start("dask", "scheduler", "--port", "0", "--scheduler-file", contact, *PRIVATE, *tls)
    for student, wrong in WRONG.items():
        room.submit(student, room.work(*wrong))
    untouched = shutil.copytree(room.root, tmp_path / "untouched")
    room.run("grade", "week1", "--serial", "--device", "sim")
    serial, exported = marks(room), room.exported()
    assert [score for score, _ in exported.values()] == ["6", "0", "3", "3"]
    for name in ("autograded", "class", "status"):
        shutil.rmtree(room.root / name)
    shutil.copy(untouched / "gradebook.db", room.root)

    address = json.loads(until(lambda: contact.exists() and contact.read_text()))["address"]
    workers = {
        name: start("dask", "worker", address, "--name", name, "--nthreads", "1", "--no-nanny", *PRIVATE, *tls)
        for name in ("first", "second")
    }
    grade = ("grade", "week1", "--scheduler", address, "--device", "sim", *tls)
    security = distributed.Security(tls_ca_file=tls[1], tls_client_cert=tls[3], tls_client_key=tls[5])
    with distributed.Client(address, security=security, set_as_default=False) as client:
        client.wait_for_workers(2)
        names = {where: worker["name"] for where, worker in client.scheduler_info()["workers"].items()}
        driver = start("autograder", "class", *grade, folder=room.root)
        busy = until(lambda: [where for where, tasks in client.processing().items() if tasks])
        workers[names[busy[0]]].kill()
        assert driver.wait(600) == 0
    assert marks(room) == serial and room.exported() == exported

    driver = start("autograder", "class", *grade, "--force", folder=room.root)
    records = sorted((room.root / "class/week1/gradings").glob("*.json"))

    def finished():
        return sum(json.loads(path.read_text())["done"] for path in records)

    until(lambda: not finished())
    until(finished)
    driver.kill()
    driver.wait()
    left = len(WRONG) - finished()
    assert left and ("", "regrade") in room.exported().values()
    assert f"Grading {left} on" in room.run(*grade)
    assert marks(room) == serial and room.exported() == exported


def test_a_worker_that_fails_leaves_no_old_score_standing(room, monkeypatch):
    room.submit("complete", room.work())
    room.run("grade", "week1", "--serial", "--device", "sim")
    monkeypatch.setattr("autograder.classroom.batch.driver.release", lambda: "0.0.1")
    room.run("grade", "week1", "--serial", "--device", "sim", "--force", exit_code=1)
    score, status, notes = room.exported("score", "status", "notes")["complete"]
    assert (score, status) == ("", "regrade") and "the course folder has 0.0.1" in notes


def test_local_workers_listen_on_nothing_and_one_that_is_killed_costs_no_student(room, start):
    for student in ("complete", "wrong_gemv"):
        room.submit(student, room.work(*WRONG[student]))
    driver = start("autograder", "class", "grade", "week1", "--workers", "2", "--device", "sim", folder=room.root)
    runner = until(lambda: running(driver, "autograder.classroom.cell_server"))[0]
    listening = []
    for process in (psutil.Process(driver.pid), *family(driver)):
        with contextlib.suppress(psutil.NoSuchProcess):
            listening += [each for each in process.net_connections("all") if each.laddr]
    runner.parent().kill()
    assert driver.wait(600) == 0
    assert listening == []
    assert [score for _, name, score in marks(room) if name.endswith("-correct")] == [3, 3, 0, 3]


def test_an_interrupt_leaves_no_local_worker(room, start):
    room.submit("complete", room.work())
    driver = start("autograder", "class", "grade", "week1", "--device", "sim", folder=room.root)
    until(lambda: running(driver, "autograder.classroom.cell_server"))
    started = family(driver)
    driver.send_signal(signal.SIGINT)
    assert driver.wait(600) != 0
    assert psutil.wait_procs(started, timeout=60)[1] == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--scheduler", "tcp://127.0.0.1:0"], "not a tls:// address"),
        (["--scheduler", "127.0.0.1:0"], "not a tls:// address"),
        (["--scheduler", "tls://127.0.0.1:0"], "needs --tls-ca-file"),
        (["--scheduler", "tls://127.0.0.1:0", "--no-tls"], "Leave out --no-tls"),
        (["--no-tls"], "go with --scheduler"),
    ],
)
def test_a_scheduler_without_tls_is_refused(room, options, words):
    with pytest.raises(CourseError, match=words):
        room.run("grade", "week1", "--device", "sim", *options)


def test_a_scheduler_without_tls_is_used_when_asked_for(room):
    room.submit("complete", room.work())
    private = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **private) as cluster:
        room.run("grade", "week1", "--device", "sim", "--scheduler", cluster.scheduler_address, "--no-tls")
    assert [score for _, name, score in marks(room) if name.endswith("-correct")] == [3, 3]


def test_a_scheduler_with_other_credentials_is_refused(room, start, tmp_path, monkeypatch):
    monkeypatch.setattr("autograder.classroom.batch.pools.CONNECT_SECONDS", 2)
    contact = tmp_path / "scheduler.json"
    start("dask", "scheduler", "--port", "0", "--scheduler-file", contact, *PRIVATE, *credentials(tmp_path / "theirs"))
    address = json.loads(until(lambda: contact.exists() and contact.read_text()))["address"]
    with pytest.raises(CourseError, match="with these TLS files"):
        room.run("grade", "week1", "--device", "sim", "--scheduler", address, *credentials(tmp_path / "ours"))
