"""Exercises that take more than one call. A driver runs beside the answer; its referee, in the judge, has the facts."""
