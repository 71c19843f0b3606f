"""nbgrader reads this file when you run it in this folder. docs/instructors.md explains the settings."""

from pathlib import Path

from autograder.classroom.config import configure

c = get_config()  # noqa: F821
root = Path(__file__).resolve().parent
configure(c, root)

c.CourseDirectory.course_id = "kernel-course"
c.Exchange.root = str(root / "exchange")  # for a class, a folder outside this one that every student can write to

# "gpu" or "sim". "auto" takes a GPU if one works; name one, so that a whole class is graded alike.
c.ExecuteTests.device = "auto"
# False grades without confinement, and so lets answers read your files and reach the network.
c.ExecuteTests.confine = True
