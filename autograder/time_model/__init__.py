"""Estimate how long a launch plan takes on a card that is not here. docs/time-model.md describes the method."""
