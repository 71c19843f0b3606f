"""The course's JupyterLab extension: its server side, and in data/ the prebuilt side that web/ is the source of."""

from pathlib import Path

DATA = Path(__file__).with_name("data")  # a wheel installs its etc/ and share/ where Jupyter looks
