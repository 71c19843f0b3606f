"""Choose where answers run."""

import os
from typing import Literal, cast, get_args

from autograder.course import CourseError
from autograder.devices.gpu import Gpu, NoGpuError

DeviceChoice = Literal["auto", "gpu", "sim"]
DEVICE_VARIABLE = "KERNEL_COURSE_DEVICE"


def open_gpu(choice: DeviceChoice = "auto") -> Gpu | None:
    """Return the GPU, or None for the simulator. "auto" follows KERNEL_COURSE_DEVICE, then takes a GPU if one works."""
    if choice == "auto":
        choice = cast(DeviceChoice, os.environ.get(DEVICE_VARIABLE, "").strip().lower() or "auto")
    if choice not in get_args(DeviceChoice):
        raise CourseError(f"{DEVICE_VARIABLE} is {choice!r}; it can be auto, gpu or sim.")
    if choice == "sim":
        return None
    try:
        return Gpu()
    except NoGpuError:
        if choice == "gpu":
            raise
        return None
