"""What a confined answer finds. The tests aim only at the course's files, and at what they set up."""

import json
import os
import socket
import stat
import subprocess
import sys
import time
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from autograder import exercises, values
from autograder.answer import Answer, Reference
from autograder.child_process import ChildProcess
from autograder.course import PACKAGE
from autograder.devices.simulator import TARGET
from autograder.judge.judge import Judge
from autograder.planner import confinement, isolation
from autograder.planner.protocol import CallRequest, Envelope, TensorSpec
from autograder.planner.sandbox import Sandbox

OFFERED = ("ctypes", "fcntl", "importlib", "mmap", "numpy", "os", "resource", "socket", "time")
PRELUDE = f"""import {", ".join(OFFERED)}
def works(action, *arguments):
    try:
        action(*arguments)
    except OSError:
        return False
    return True
def f():
"""
CALL = dict.fromkeys(("a", "b", "out"), TensorSpec(shape=(8,), dtype="float32"))


@pytest.fixture(scope="module", params=confinement.MECHANISMS)
def mechanism(request):
    if problem := confinement.problem(request.param):
        pytest.skip(problem)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(confinement, "MECHANISMS", (request.param,))
        yield request.param


@pytest.fixture(scope="module")
def confined_judge(mechanism):
    with Judge("sim", confined=True) as judge:
        yield judge


@pytest.fixture(scope="module")
def sandbox(confined_judge):
    return confined_judge.sandbox


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "100"]) as process:
        yield process
        process.kill()


def answer(body, kind=Answer):
    return kind(python=PRELUDE + "\n".join(f"    {line}" for line in body.split("\n")))


def run(sandbox, body, kind=Answer, offered=OFFERED):
    """What the body returns, or the message of its failure."""
    reply = sandbox.call(answer(body, kind), "f", offered, [[]])
    return reply.finding.message if reply.finding else values.loads(reply.values[0])


def working(sandbox, *actions):
    """Those of the expressions that raise no OSError."""
    results = run(sandbox, f"return [{', '.join(f'works(lambda: {action})' for action in actions)}]")
    assert isinstance(results, list), results
    return [action for action, worked in zip(actions, results, strict=True) if worked]


def sleepers(seconds):
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", seconds]]


def test_no_course_file_can_be_read(sandbox, course, tmp_path):
    (tmp_path / "gradebook.db").touch()
    files = [course.solution_path("roofline"), course.notebooks("source")[0], tmp_path / "gradebook.db"]
    files += [f"/proc/{os.getpid()}/root{files[0]}", f"/proc/self/root{files[0]}"]
    assert working(sandbox, *(f"open('{path}')" for path in files)) == []
    assert working(sandbox, *(f"os.listdir('{path}')" for path in (course.root / "tests", tmp_path))) == []


def test_no_oracle_can_be_read_even_inside_a_visible_folder(mechanism, course, monkeypatch):
    """As in a wheel, whose lessons are inside a folder that answers can read."""
    visible = confinement._visible()
    monkeypatch.setattr(confinement, "_visible", lambda: [*visible, course.root])
    names = ("week1/day03_vector_add/exercises.py", "week1/day01_setup/recorded/roofline.json", "common/nvfp4.py")
    files = [course.lessons / name for name in names]
    control = f"open('{course.root / 'docs/authoring.md'}')"
    assert all(path.exists() for path in files)
    with Judge("sim", confined=True) as judge:
        assert working(judge.sandbox, control, *(f"open('{path}')" for path in files)) == [control]


def test_files_can_be_made_only_in_its_own_folder(sandbox, tmp_path):
    folders = (PACKAGE, f"{sys.prefix}/lib", tmp_path, ".")
    making = [f"os.close(os.open('{folder}', os.O_TMPFILE | os.O_WRONLY))" for folder in folders]
    assert working(sandbox, *making) == making[-1:]


def test_a_file_that_it_can_read_cannot_be_changed(mechanism, tmp_path, monkeypatch):
    path = tmp_path / "site-packages/module.py"
    path.parent.mkdir()
    path.write_text("kept")
    monkeypatch.syspath_prepend(path.parent)
    before = path.stat()
    changes = (
        "open(p, 'a')", "os.truncate(p, 0)", "os.open(p, os.O_RDONLY | os.O_TRUNC)", "os.open(p, 3 | os.O_TRUNC)",
        "os.chmod(p, 0o777)", "os.chmod(os.open(p, 0), 0o777)", "os.chown(p, -1, os.getgid())", "os.utime(p, (0, 0))",
        "os.setxattr(p, 'user.a', b'b')", "os.unlink(p)", "os.rename(p, p + '2')", "os.link(p, 'mine')",
    )  # fmt: skip
    reading, *changing = (f"(lambda p: {action})('{path}')" for action in ("open(p).read()", *changes))
    with closing(Sandbox(confined=True)) as sandbox:
        assert working(sandbox, reading, *changing) == [reading]
    assert (path.read_text(), path.stat().st_ctime_ns) == ("kept", before.st_ctime_ns)


def test_the_course_inside_a_wheel_and_a_hidden_file_cannot_be_read(mechanism, tmp_path, monkeypatch):
    package = tmp_path / "site-packages/package"
    (package / "course_files").mkdir(parents=True)
    for name in ("course_files/solution.py", "oracle.py", "module.py"):
        (package / name).write_text(name)
    monkeypatch.setattr(confinement, "_visible", lambda usual=confinement._visible(): [*usual, package])  # noqa: B008
    environment = confinement.environment()
    monkeypatch.setattr(confinement, "PACKAGE", package)
    command = [sys.executable, "-m", "autograder.planner.server"]
    command = confinement.confined(command, mechanism, [package / "oracle.py"])
    body = f"return [open(p).read() for p in {list(map(str, package.rglob('*.py')))} if works(open, p)]"
    request = Envelope(request=CallRequest(answer=answer(body), function="f", imports=OFFERED, calls=["[]"]))
    with closing(ChildProcess("the sandbox", command, environment)) as server, server.exchange() as channel:
        channel.send_descriptors([])
        channel.send_line(request.model_dump_json())
        assert values.loads(json.loads(channel.receive_line())["values"][0]) == ["module.py"]


def test_an_include_reads_no_course_file_and_kernels_compile(sandbox, course):
    right = course.solution("vector_add")
    assert sandbox.plan(right, "vector_add", TARGET, [CALL]).finding is None
    copied = right.model_copy(update={"cuda": f'#include "{course.solution_path("vector_add").with_suffix(".cu")}"'})
    assert "open source file" in sandbox.plan(copied, "vector_add", TARGET, [CALL]).finding.sites[0].note


def test_triton_compiles(sandbox):
    python = "import triton, triton.language as tl\n@triton.jit\ndef k(out):\n    tl.store(out, 1.0)\n"
    reply = sandbox.plan(Answer(python=f"{python}def f(a, b, out):\n    k[(1,)](out)"), "f", TARGET, [CALL])
    assert reply.finding is None


def test_ranks_reach_each_other(confined_judge, course):
    name = "tensor_parallel_attention"
    assert confined_judge.correctness(exercises.find_exercise(name), course.solution(name)).passed


def test_the_graders_environment_is_not_inherited(mechanism, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/marker")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/marker")
    with closing(Sandbox(confined=True)) as sandbox:
        environment = run(sandbox, "return dict(os.environ)")
    assert "PYTHONPATH" in environment and "marker" not in str(environment)


@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
@pytest.mark.parametrize("where", ["loopback", "file", "abstract"])
def test_no_service_of_the_host_can_be_reached(sandbox, tmp_path, where, kind):
    addresses = {"loopback": ("127.0.0.1", 0), "file": f"{tmp_path}/s", "abstract": f"\0kernel-course-{os.getpid()}"}
    family = "AF_INET" if where == "loopback" else "AF_UNIX"
    with socket.socket(getattr(socket, family), getattr(socket, kind) | socket.SOCK_NONBLOCK) as service:
        service.bind(addresses[where])
        if kind == "SOCK_STREAM":
            service.listen()
        made = [
            f"socket.{how}(socket.{family}, socket.{kind}){end}" for how, end in (("socket", ""), ("socketpair", "[0]"))
        ]
        uses = (f"connect({service.getsockname()!r})", f"sendto(b'x', {service.getsockname()!r})")
        working(sandbox, *(f"{each}.{use}" for each in made for use in uses))
        with pytest.raises(BlockingIOError):
            service.accept() if kind == "SOCK_STREAM" else service.recv(1)


def test_another_process_can_be_neither_seen_nor_signalled_nor_changed(sandbox, bystander):
    actions = [f"open('/proc/{bystander.pid}/{name}')" for name in ("environ", "cmdline", "mem")]
    actions += [f"os.readlink('/proc/{bystander.pid}/cwd')"]
    actions += [
        action.format(bystander.pid)
        for action in (
            "os.kill({}, 9)", "os.pidfd_open({})", "os.setpriority(os.PRIO_PROCESS, {}, 19)",
            "os.sched_setaffinity({}, [0])", "resource.prlimit({}, resource.RLIMIT_CPU, (0, 0))",
            "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {})",
        )
    ]  # fmt: skip
    assert working(sandbox, *actions) == []
    assert run(sandbox, f"return ctypes.CDLL(None).ptrace(0x4206, {bystander.pid}, 0, 0)") == -1  # PTRACE_SEIZE
    assert bystander.poll() is None


def test_an_answer_has_no_capabilities_and_gets_no_namespace(sandbox):
    assert working(sandbox, "os.close(os.open('closed', os.O_CREAT | os.O_WRONLY, 0)) or open('closed')") == []
    assert run(sandbox, "return ctypes.CDLL(None).unshare(0x10000000)") == -1  # CLONE_NEWUSER


def test_a_library_that_is_not_offered_is_not_there(sandbox):
    reach = "return hasattr(importlib.import_module({!r}), {!r})".format
    assert run(sandbox, reach("ml_dtypes", "float8_e4m3fn")) is not True
    assert run(sandbox, reach("torch", "Tensor")) is not True
    assert run(sandbox, reach("course.common.nvfp4", "__file__")) is not True
    assert run(sandbox, reach("ml_dtypes", "float8_e4m3fn"), offered=(*OFFERED, "ml_dtypes")) is True


def test_a_hidden_library_has_no_second_name(sandbox):
    path = find_spec("ml_dtypes").origin
    assert working(sandbox, f"open('{path}')", f"open('{path.replace('/lib/', '/lib64/')}')") == []


def test_an_answer_shares_no_file_with_the_reference_or_another_student(sandbox):
    leave = "open('../left', 'w').close()\nreturn os.path.abspath('../left')"
    references, students = (f"open('{run(sandbox, leave, kind)}')" for kind in (Reference, Answer))
    assert working(sandbox, references, students) == [students]
    with closing(Sandbox(confined=True)) as other:
        assert working(other, references, students) == []


def test_an_answer_can_neither_stop_its_server_nor_write_its_replies(sandbox):
    server = run(sandbox, "for signal in (2, 9, 19): works(os.kill, os.getppid(), signal)\nreturn os.getppid()")
    its_files = [f"open('/proc/{server}/fd/{number}', 'w')" for number in range(1, 6)]
    assert working(sandbox, *its_files, f"open('/proc/{server}/mem')") == []
    modes = run(sandbox, "return [os.fstat(n).st_mode for n in range(256) if works(os.fstat, n)]")
    assert not any(map(stat.S_ISSOCK, modes))
    assert run(sandbox, "return os.getppid()") == server


def test_nothing_outlives_its_request(sandbox):
    seconds = f"100.{os.getpid()}"
    leave = "works(os.setsid), works(os.setpgid, 0, 0), os.fork() and os._exit(0)"
    leave += f", os.execvp('sleep', ['sleep', '{seconds}'])"
    assert run(sandbox, f"if os.fork() == 0: {leave}\ntime.sleep(0.3)") is None
    assert sleepers(seconds) == []


def test_nothing_outlives_a_grader_that_is_killed(mechanism):
    seconds = f"101.{os.getpid()}"
    python = answer(f"os.system('sleep {seconds}')").python
    script = f"""
from autograder.answer import Answer
from autograder.planner import confinement, sandbox
confinement.MECHANISMS = ({mechanism!r},)
sandbox.Sandbox(confined=True).call(Answer(python={python!r}), "f", {OFFERED}, [[]])"""
    with subprocess.Popen([sys.executable, "-c", script]) as grader:
        while not (started := sleepers(seconds)) and grader.poll() is None:
            time.sleep(0.05)
        grader.kill()
    assert started and psutil.wait_procs(started, timeout=30)[1] == []


def test_processes_are_limited(sandbox):
    many = f"for _ in range({isolation.MAX_THREADS + 10}): os.posix_spawn('/usr/bin/sleep', ['sleep', '60'], {{}})"
    assert "over 128 processes" in run(sandbox, f"{many}\ntime.sleep(60)")


@pytest.mark.parametrize(
    "then",
    ["f.close()", "os.unlink(f.name)", "kept.append(mapped(f)), os.unlink(f.name), f.close()"],
    ids=["closed", "deleted", "mapped"],
)
def test_scratch_files_are_limited(sandbox, then):
    mapped = "ctypes.CDLL(None).mmap(None, ctypes.c_size_t(4096), 1, 1, f.fileno(), ctypes.c_long(0))"
    write = f"kept.append(f := open(str(n), 'w+b', 0)), f.write(bytes(30 << 20)), {then}"
    assert "No space left" in run(
        sandbox, f"kept, mapped = [], lambda f: {mapped}\nfor n in range(10): {write}\ntime.sleep(60)"
    )
    assert run(sandbox, "return open('next', 'w').write('request')") == len("request")


def test_memory_is_limited_over_all_of_an_answers_processes(sandbox):
    share = isolation.MEMORY_BYTES // 32  # forks share these pages, so the test itself needs little
    body = f"held = b'x' * {share}\nfor _ in range(33):\n    if os.fork() == 0: break\ntime.sleep(60)"
    assert "over 4 GiB" in run(sandbox, body)


def test_scratch_files_are_private_and_go_with_the_sandbox(mechanism):
    with closing(Sandbox(confined=True)) as sandbox:
        home = Path(run(sandbox, "return os.getcwd()")).parents[1]
        assert not home.exists() or home.stat().st_mode & 0o077 == 0
    deadline = time.monotonic() + 30
    while home.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not home.exists()


# As Ubuntu 24.04 and a container's seccomp profile do.
WITHOUT_USER_NAMESPACES = """
import errno, pyseccomp as s
rules = s.SyscallFilter(s.ALLOW)
rules.add_rule(s.ERRNO(errno.ENOSYS), "clone3")
for name in ("clone", "unshare"):
    rules.add_rule(s.ERRNO(errno.EPERM), name, s.Arg(0, s.MASKED_EQ, 0x10000000, 0x10000000))
"""
CHOOSE = "rules.load()\nfrom autograder.planner.confinement import require_confinement\nprint(require_confinement())"


@pytest.mark.skipif(bool(confinement.problem("Landlock")), reason="needs Landlock")
class TestWithoutUserNamespaces:
    def choose(self, more=""):
        script = f"{WITHOUT_USER_NAMESPACES}{more}\n{CHOOSE}"
        return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    def test_landlock_is_chosen(self):
        assert self.choose().stdout == "Landlock\n"

    def test_without_landlock_too_the_error_says_what_each_needs_and_offers_no_opt_out(self):
        error = self.choose("rules.add_rule(s.ERRNO(errno.ENOSYS), 'landlock_create_ruleset')").stderr
        assert "apt install bubblewrap" in error and "Linux 5.13" in error and "confine = " not in error
