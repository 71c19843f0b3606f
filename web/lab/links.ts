// Links between the site and the notebooks. A second JupyterLab would open a second copy of a notebook.

import type { JupyterFrontEnd } from "@jupyterlab/application";
import { type Notebook, NotebookPanel } from "@jupyterlab/notebook";

// Of the channel, the lock and this window. course/book/_static/links.js knows it too.
const NAME = "kernel-course-lab";

interface Target {
  path: string;
  cell?: string; // its id
  exercise?: string;
}

export async function openNotebook(app: JupyterFrontEnd, { path, cell, exercise }: Target): Promise<void> {
  const panel: unknown = await app.commands.execute("docmanager:open", { path });
  if (!(panel instanceof NotebookPanel)) return;
  await panel.revealed;
  if (cell) await panel.content.setFragment(`#cell-id=${cell}`);
  if (exercise) await showStatement(panel.content, exercise);
}

/** Scroll to an exercise's heading, which is the last one in the cell before its terms. */
async function showStatement(notebook: Notebook, exercise: string): Promise<void> {
  const index = notebook.widgets.findIndex(({ model }) => model.id === `${exercise}-terms`) - 1;
  const statement = notebook.widgets[index];
  if (!statement) return;
  notebook.activeCellIndex = index;
  await notebook.scrollToCell(statement, "start");
  await statement.ready;
  requestAnimationFrame(() => [...statement.node.querySelectorAll("h2, h3, h4")].at(-1)?.scrollIntoView());
}

/** Open the notebooks that the site's pages ask for. Of several JupyterLabs, the one that holds the lock does. */
export function answerTheSite(app: JupyterFrontEnd): void {
  const listen = (): Promise<never> =>
    new Promise(() => {
      window.name = NAME;
      new BroadcastChannel(NAME).onmessage = ({ data }: MessageEvent<Target>) =>
        app.restored.then(() => openNotebook(app, data));
    });
  void (navigator.locks?.request(NAME, listen) ?? listen()); // over plain HTTP from another machine there are no locks
  document.addEventListener("click", openChapter, true);
}

/** Open a chapter with this window as its opener, which lets it bring this tab to the front again. */
function openChapter(event: MouseEvent): void {
  const link = (event.target as Element).closest<HTMLAnchorElement>(".kc-box a[href*='/static/course/']");
  if (link?.origin !== location.origin || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  event.stopPropagation();
  window.open(link.href, "kernel-course-site");
}
