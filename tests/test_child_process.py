"""The helper that starts and talks to every child process."""

import os
import signal
import sys

import numpy as np
import psutil
import pytest

from autograder.child_process import ChildProcess

HELPER = """
import os, sys, time
from autograder.child_process import parent_channel
parent = parent_channel()
try:
    while True:
        parent.send_pickle(eval(parent.receive_pickle()))
except EOFError:
    open("cleaned", "w").close()
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def start(**options):
        started.append(ChildProcess("it", [sys.executable, "-c", HELPER], os.environ, folder=tmp_path, **options))
        return started[-1]

    yield start
    for child in started:
        child.kill()


def ask(child, expression, timeout=None):
    with child.exchange(timeout) as channel:
        channel.send_pickle(expression)
        return channel.receive_pickle()


def test_printed_text_stays_out_of_the_replies(start):
    assert ask(start(), "print('noise', flush=True) or 7") == 7


def test_an_array_larger_than_the_sockets_buffer_arrives_whole(start):
    assert np.array_equal(ask(start(), "__import__('numpy').arange(1 << 20)"), np.arange(1 << 20))


def test_a_helper_that_ends_is_reported_with_its_status_and_replaced(start):
    child = start()
    with pytest.raises(ChildProcessError, match="it ended with status 3"):
        ask(child, "os._exit(3)")
    assert ask(child, "1 + 1") == 2


@pytest.mark.parametrize("timeout", [0, 0.05])
def test_a_silent_helper_is_killed(start, timeout):
    child = start()
    pid = ask(child, "os.getpid()")
    with pytest.raises(TimeoutError):
        ask(child, "time.sleep(600)", timeout)
    assert not psutil.pid_exists(pid)


def test_an_interrupted_request_leaves_no_reply_for_the_next(start):
    child = start()
    with pytest.raises(KeyboardInterrupt), child.exchange() as channel:
        channel.send_pickle("'first'")
        raise KeyboardInterrupt
    assert ask(child, "'second'") == "second"


def test_a_helper_that_cleans_up_is_let_finish_after_an_interrupt(start, tmp_path):
    child = start(cleans_up=True)
    process = psutil.Process(ask(child, "os.getpid()"))
    with pytest.raises(KeyboardInterrupt), child.exchange():
        raise KeyboardInterrupt
    process.wait(60)
    assert (tmp_path / "cleaned").exists()


def test_a_fork_of_a_helper_does_not_hold_its_channel(start):
    child = start()
    fork = ask(child, "os.fork() or time.sleep(600)")
    try:
        with pytest.raises(ChildProcessError):
            ask(child, "os._exit(0)", timeout=60)
    finally:
        os.kill(fork, signal.SIGKILL)
