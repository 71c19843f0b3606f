"""The Jupyter server extension: it gives the course panel its data, and each role its own tools.

Every server in the environment loads this, so the course is imported only when the panel asks.
"""

import asyncio
from pathlib import Path
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado import web

from autograder.course import Course, CourseError
from autograder.lab.roles import hidden_plugins, role_in
from autograder.progress.working_copy import ORIGINALS, default_folder


class ProgressHandler(APIHandler):
    auth_resource = "contents"

    @web.authenticated
    @authorized
    async def get(self) -> None:
        try:
            progress = await asyncio.to_thread(progress_under, Path(self.contents_manager.root_dir))
        except (CourseError, OSError) as error:
            raise web.HTTPError(500, "%s", error) from None
        self.finish(progress)


def progress_under(root: Path) -> dict[str, Any]:
    """Return what `status --json` does, of `root` if it holds the learner's work and otherwise of the working copy.

    Each exercise also has the `path` to its notebook from `root`, or None if JupyterLab cannot open it.
    """
    from autograder.progress import log
    from autograder.progress.summary import Summary

    course, root = Course.find(), root.resolve()
    for folder in (root, default_folder(course).resolve()):
        entries, _ = log.read(folder)
        progress = Summary.of(course, folder, entries).as_data()
        for row in progress["exercises"]:
            path = folder / f"{row['notebook']}.ipynb"
            row["path"] = str(path.relative_to(root)) if path.is_file() and path.is_relative_to(root) else None
        if entries or any(row["path"] for row in progress["exercises"]):
            break
    return progress


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: ServerApp) -> None:
    settings = server.web_app.settings
    server.web_app.add_handlers(".*$", [(url_path_join(server.base_url, "kernel-course/progress"), ProgressHandler)])
    earlier_hook = settings.get("page_config_hook") or (lambda _, config: config)

    def suit_the_folder(handler: web.RequestHandler, config: dict[str, Any]) -> dict[str, Any]:
        config, root = earlier_hook(handler, config), Path(server.root_dir)
        disabled = [*config.get("disabledExtensions", ()), *hidden_plugins(role_in(root))]
        return config | {"disabledExtensions": disabled, "kernelCourseWorkingCopy": (root / ORIGINALS).is_dir()}

    settings["page_config_hook"] = suit_the_folder
