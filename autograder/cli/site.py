"""`site`."""

import contextlib
import tempfile
import webbrowser
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Annotated

import typer

from autograder.course import Course, CourseError
from autograder.progress.course_folder import require_current
from autograder.site.build import build_site, refresh_site
from autograder.stored import WRITTEN, Outputs


def site(
    build: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the site here, and do not serve it.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="A browser keeps your marks for each port.")] = 8800,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
) -> None:
    """Serve the chapters and the 18-day plan, to this machine only."""
    require_current(Course.find())  # or the site would offer its old notebooks
    if build:
        _write_site(build)
        print(f"Open {build / 'index.html'}")
        return
    with tempfile.TemporaryDirectory(prefix="kernel-course-site-") as folder:
        try:
            server = ThreadingHTTPServer(("127.0.0.1", port), partial(SimpleHTTPRequestHandler, directory=folder))
        except OSError as error:
            raise OSError(f"Port {port} cannot be used ({error.strerror}). Choose another with --port.") from None
        with server, contextlib.suppress(KeyboardInterrupt):
            refresh_site(Course.find(), Path(folder))
            address = f"http://127.0.0.1:{server.server_port}/"
            print(f"The site is at {address} until you press Ctrl-C.", flush=True)
            if browser:
                webbrowser.open(address)
            server.serve_forever()


def _write_site(folder: Path) -> None:
    """Build the site aside, so that no file in `folder` is replaced unless an earlier build left it so."""
    if folder.exists() and not (folder / WRITTEN).exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CourseError(f"{folder} exists, and is neither empty nor an earlier build of the site. Name a new folder.")
    with tempfile.TemporaryDirectory(prefix="kernel-course-site-") as scratch:
        build_site(Course.find(), Path(scratch))
        drafts = {folder / path.relative_to(scratch): path for path in Path(scratch).rglob("*") if path.is_file()}
        Outputs(folder, "site").place(drafts)
