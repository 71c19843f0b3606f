"""`doctor` and `./run` on other machines, played by a stand-in for the driver's library."""

import ctypes
import platform
import re
import runpy
import subprocess
from types import SimpleNamespace

import pytest
import typer

from autograder.cli import doctor
from autograder.course import Course
from autograder.devices.gpu import NoGpuError
from autograder.exercises import all_exercises
from autograder.install import machine

ROOT = Course.shipped().root


def pinned(name):
    return dict(re.findall(r"^(\S+)==(\S+)$", (ROOT / f"pins/{name}.txt").read_text(), re.MULTILINE))


def libcuda(cuda=13000, arch=(9, 0), error=0):
    def load(_):
        if cuda is None:
            raise OSError("libcuda.so.1: cannot open shared object file")
        return SimpleNamespace(
            cuInit=lambda _: error,
            cuDriverGetVersion=lambda out: setattr(out._obj, "value", cuda),
            cuDeviceGetAttribute=lambda out, which, _: error or setattr(out._obj, "value", arch[which - 75]),
        )

    return load


@pytest.mark.parametrize(
    ("library", "packages", "chosen", "words"),
    [
        (libcuda(None), pinned("sim"), "sim", ["no NVIDIA driver", "install its driver"]),
        (libcuda(error=100), pinned("cu13"), "sim", ["finds no card", "CUDA_VISIBLE_DEVICES"]),
        (libcuda(error=803), pinned("cu13"), "sim", ["CUDA error 803", "Restart"]),
        (libcuda(12080, (6, 1)), pinned("sim"), "sim", ["sm_61", "T4"]),
        (libcuda(11080, (8, 0)), pinned("sim"), "sim", ["too old: it supports CUDA 11", "525 or later"]),
        (libcuda(12040), pinned("cu13"), "cu12", ["too old", "are for CUDA 13", "`cu12` extra", "580 or later"]),
        (libcuda(), pinned("sim"), "cu13", ["CuPy is not installed", "`cu13` extra"]),
        (libcuda(), pinned("cu13") | {"cupy_cuda12x": "14.2.0"}, "cu13", ["mixed: cupy-cuda12x is for CUDA 12", "Del"]),
        (libcuda(None), pinned("cu12") | {"cuda-bindings": "13.0.3"}, "sim", ["mixed", "cuda-bindings is for CUDA 13"]),
        (libcuda(14000), pinned("cu12"), "cu13", ["simulator. CuPy's own error"]),
    ],
)
def test_doctor_names_the_cause_and_the_remedy(monkeypatch, capsys, library, packages, chosen, words):
    def no_gpu():
        raise NoGpuError("CuPy's own error")

    installed = [SimpleNamespace(name=name, version=version) for name, version in packages.items()]
    monkeypatch.setattr(doctor, "distributions", lambda: installed)
    monkeypatch.setattr(doctor, "Gpu", no_gpu)
    monkeypatch.setattr(doctor, "_PROBES", {})
    monkeypatch.setattr(doctor, "_try_confinement", lambda: True)
    monkeypatch.setattr(machine, "ctypes", SimpleNamespace(CDLL=library, c_int=ctypes.c_int, byref=ctypes.byref))
    with pytest.raises(typer.Exit) as ended:
        doctor.doctor()
    printed = capsys.readouterr().out
    assert [each for each in words if each not in printed] == []
    assert ended.value.exit_code == 0 and "will run on the simulator" in printed
    assert machine.pin_set(machine.find_driver()) == chosen


@pytest.mark.parametrize(("name", "cuda"), [("sim", None), ("cu12", 12), ("cu12", 13), ("cu13", 13)])
def test_a_pinned_set_is_of_one_cuda_version(name, cuda):
    assert machine.packages_problem(cuda and machine.Driver(cuda, 0, 75), pinned(name)) == ""


@pytest.mark.parametrize(
    ("system", "processor", "libc", "words"),
    [
        ("Windows", "AMD64", ("", ""), "Windows. Use WSL2"),
        ("Darwin", "arm64", ("", ""), "macOS. Use a Linux container"),
        ("Linux", "armv7l", ("glibc", "2.36"), "armv7l. Use a machine with x86_64"),
        ("Linux", "x86_64", ("glibc", "2.17"), "has glibc 2.17. Use a current"),
        ("Linux", "aarch64", ("", ""), "another C library"),
    ],
)
def test_an_unsupported_system_is_named_before_anything_is_installed(
    monkeypatch, capsys, system, processor, libc, words
):
    for name, value in {"system": system, "machine": processor, "libc_ver": libc}.items():
        monkeypatch.setattr(platform, name, lambda value=value: value)
    monkeypatch.delattr(subprocess, "run")
    with pytest.raises(SystemExit, match=words):
        runpy.run_path(str(ROOT / "run"), run_name="__main__")
    with pytest.raises(typer.Exit) as ended:
        doctor.doctor()
    assert ended.value.exit_code == 1 and words in capsys.readouterr().out


def test_the_docs_name_the_exercises_that_a_t4_leaves_to_the_simulator():
    listed = (ROOT / "docs/installing.md").read_text().partition("On a T4")[2].partition(".")[0]
    too_new = {name for name, each in all_exercises().items() if getattr(each, "min_arch", 0) > machine.OLDEST_ARCH}
    assert set(re.findall(r"`(\w+)`", listed)) == too_new
