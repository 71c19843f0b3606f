"""A GPU made of NumPy: it interprets PTX with every thread as one lane of an array."""

from autograder.devices.simulator.device import TARGET, Simulator

__all__ = ["TARGET", "Simulator"]
