"""What this machine can run, and what stands in the way. `./run` imports this before anything is installed."""

import ctypes
import platform
import re
from collections.abc import Mapping
from dataclasses import dataclass

OLDEST_ARCH = 75
OLDEST_GLIBC = (2, 28)  # of torch's wheels
PROCESSORS = ("x86_64", "aarch64")
FIRST_DRIVER = {12: 525, 13: 580}  # for each major version of CUDA
_COMPUTE_CAPABILITY = (75, 76)  # the driver's attribute numbers for its major and minor parts
_NO_DEVICE = 100
_CUDA_IN_NAME = re.compile(r"cupy-cuda(\d+)x|nvidia-cuda-(?:cccl|nvcc|nvrtc|runtime)-cu(\d+)")
_CUDA_IN_VERSION = re.compile(r"cuda-bindings|nvidia-cuda-(?:cccl|crt|nvrtc|runtime)")


@dataclass(frozen=True)
class Driver:
    cuda: int  # the newest major version that it supports
    error: int  # from starting it; 0 for none
    arch: int  # of the first card, 80 for sm_80


def system_problem() -> str:
    """Return why torch and Triton cannot be installed here, or "" if they can."""
    system, processor, (libc, version) = platform.system(), platform.machine(), platform.libc_ver()
    if system != "Linux":
        name, route = system.replace("Darwin", "macOS"), "WSL2" if system == "Windows" else "a Linux container"
        return f"Triton has no build for {name}. Use {route}; docs/installing.md says how."
    if processor not in PROCESSORS:
        return f"Triton has no build for this processor, {processor}. Use a machine with {' or '.join(PROCESSORS)}."
    if libc != "glibc" or tuple(map(int, version.split(".")[:2])) < OLDEST_GLIBC:
        found = f"glibc {version}" if libc == "glibc" else "another C library"
        needed = ".".join(map(str, OLDEST_GLIBC))
        return f"torch needs glibc {needed} or later, and this Linux has {found}. Use a current Debian or Ubuntu."
    return ""


def find_driver() -> Driver | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    error = driver.cuInit(0)
    driver.cuDriverGetVersion(ctypes.byref(version))
    for part, attribute in zip((major, minor), _COMPUTE_CAPABILITY, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(part), attribute, 0)
    return Driver(cuda=version.value // 1000, error=error, arch=10 * major.value + minor.value)


def driver_problem(driver: Driver | None) -> str:
    """Return why no set of packages could use a card here, or "" if one could."""
    if driver is None:
        return (
            "There is no NVIDIA driver. If you have an NVIDIA card, install its driver: under WSL2, in Windows only. "
            "A container needs `--gpus all`, and Colab a GPU runtime."
        )
    if driver.error == _NO_DEVICE:
        return "The driver finds no card. Try `nvidia-smi`, and see that CUDA_VISIBLE_DEVICES hides none."
    if driver.error:
        return f"The driver does not start (CUDA error {driver.error}). Restart the machine, or reinstall the driver."
    if driver.arch < OLDEST_ARCH:
        return f"The card is an sm_{driver.arch}, and the course needs a T4 (sm_{OLDEST_ARCH}) or later."
    if driver.cuda < min(FIRST_DRIVER):
        return f"The driver is too old: it supports CUDA {driver.cuda}. Update it to {FIRST_DRIVER[12]} or later."
    return ""


def pin_set(driver: Driver | None) -> str:
    """Return the set in pins/ that this driver and its first card can use."""
    return "sim" if driver is None or driver_problem(driver) else f"cu{min(driver.cuda, max(FIRST_DRIVER))}"


def reinstalling(driver: Driver | None) -> str:
    return f"Delete .venv and use ./run again, or install the `{pin_set(driver)}` extra in a new environment."


def packages_problem(driver: Driver | None, installed: Mapping[str, str]) -> str:
    """Return why the installed packages cannot use the card, or "". `installed` has each one's version, by name."""
    remedy = reinstalling(driver)
    majors = {name: major for name, version in sorted(installed.items()) if (major := _cuda_of(name, version))}
    if len(examples := {major: name for name, major in reversed(majors.items())}) > 1:
        mixed = ", ".join(f"{name} is for CUDA {major}" for major, name in sorted(examples.items()))
        return f"CUDA versions are mixed: {mixed}. {remedy}"
    if driver is None or driver_problem(driver):
        return ""
    if not any(name.startswith("cupy") for name in installed):
        return f"The card is usable, but CuPy is not installed. {remedy}"
    if (needed := max(examples, default=0)) > driver.cuda:
        cause = f"The driver is too old: it supports CUDA {driver.cuda}, and the packages are for CUDA {needed}."
        return f"{cause} {remedy} Or update the driver to {max(FIRST_DRIVER.values())} or later."
    return ""


def _cuda_of(name: str, version: str) -> int:
    """Return the major version of CUDA that a package is for, or 0."""
    if named := _CUDA_IN_NAME.fullmatch(name):
        return int(named[1] or named[2])
    return int(version.partition(".")[0]) if _CUDA_IN_VERSION.fullmatch(name) else 0
