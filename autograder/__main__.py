"""The entry point of `kernel-course`."""

from autograder.startup import tune_process


def main() -> None:
    tune_process()
    from autograder import cli

    cli.main()


if __name__ == "__main__":
    main()
