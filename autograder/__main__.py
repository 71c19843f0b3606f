"""The entry point of `kernel-course`."""

import atexit
import gc

from autograder.startup import tune_process


def main() -> None:
    tune_process()
    atexit.register(gc.freeze)  # or Python searches every object for cycles, several times, as it exits
    from autograder import cli

    cli.main()


if __name__ == "__main__":
    main()
