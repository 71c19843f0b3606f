"""The site's interactives, under a cell."""

from IPython.display import display

from autograder.lessons import interactives


def explore(name: str) -> None:
    """Show an interactive, which asks for a prediction and then works it out from your inputs."""
    page = f"<style>{interactives.STYLE.read_text(encoding='utf-8')}</style>{interactives.embedded(name)}"
    text = f"The interactive {name} needs a browser. It is on the course's site too."
    display({"text/plain": text, "text/html": page}, raw=True)
