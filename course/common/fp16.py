"""The limits of FP16, for the bounds of results that are rounded to it."""

FP16_ROUNDOFF = 2.0**-11
FP16_SMALLEST = 2.0**-24
