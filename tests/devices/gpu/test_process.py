"""The real GPU process and its client, with stand-ins for the two modules that need a card."""

import sys

import numpy as np
import pytest

from autograder.devices.gpu import client
from autograder.findings import AnswerError

STAND_IN = """
import ctypes, os, sys, time, types
from autograder.devices import gpu
from autograder.findings import fault

def run(plan, memory):
    exec(plan)
    return {name: data + 1 for name, data in memory.items()}

gpu.executor = types.SimpleNamespace(card=os.getpid, run=run)
gpu.benchmarking = types.SimpleNamespace(benchmark=lambda job: job.inspected)
sys.modules["cupy"] = None
from autograder.devices.gpu import process
process.main()
"""


@pytest.fixture
def card(monkeypatch, tmp_path):
    monkeypatch.setattr(client, "find_spec", lambda name: name)
    monkeypatch.setattr(client, "module_command", lambda module: [sys.executable, "-c", STAND_IN])
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # for the lock
    card = client.Gpu()
    yield card
    card.close()


def test_a_run_brings_back_its_memory_and_what_the_kernel_printed(card):
    memory = {"out": np.zeros(1 << 22, np.uint8)}
    assert card.run("ctypes.CDLL(None).printf(b'hi')", memory).printed == "hi"
    assert memory["out"].all()


@pytest.mark.parametrize(
    ("job", "error", "words"),
    [
        ("raise fault('out_of_bounds', 'a stray store')", AnswerError, "a stray store"),
        ("1 / 0", RuntimeError, "ZeroDivisionError"),
        ("os._exit(1)", RuntimeError, "stopped answering"),
    ],
)
def test_a_failed_job_is_reported_and_the_next_gets_a_new_process(card, job, error, words):
    with pytest.raises(error, match=words):
        card.run(job, {})
    assert card.run("print(os.getpid(), flush=True)", {}).printed.strip() not in ("", str(card.card))


def test_a_stuck_process_is_given_up_and_frees_the_card(card, monkeypatch):
    monkeypatch.setattr(client, "SILENCE_SECONDS", 0.2)
    with pytest.raises(RuntimeError, match="stopped answering"):
        card.run("time.sleep(600)", {})
    assert not card.lock.is_locked
