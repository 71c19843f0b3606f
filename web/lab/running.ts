// What the kernel is told just before a cell runs.

import type { Cell } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";
import { isCourseNotebook, sourceOf } from "./cells";

// autograder/notebook/editor.py reads them from there.
const KEEP_CELLS = 'get_ipython().meta.kernel_course_cells = get_ipython().parent_header["metadata"]';
const IS_NOT_SET_UP = 'get_ipython().find_cell_magic("launcher") is None';
// Only these statements of the setup cell are run unasked, whatever else it holds.
const SETUP_STATEMENT = /^(import (numpy as np|ml_dtypes)|from autograder\.notebook import ([\w, *]+|\([\w,\s]+\))|setup\([\w"'=/, -]*\))$/gm;

/** Send the kernel the notebook's code as it stands, so that a check in `cell` takes it, and redo a lost setup. */
export function prepareKernel(panel: NotebookPanel, cell: Cell): void {
  const kernel = panel.sessionContext.session?.kernel;
  if (!kernel || !isCourseNotebook(panel.content)) return;
  const cells = panel.content.widgets
    .filter(({ model }) => model.type === "code" || model.getMetadata("nbgrader")?.solution)
    .map((each) => ({
      id: each.model.id,
      cell_type: each.model.type,
      source: sourceOf(each),
      metadata: { nbgrader: each.model.getMetadata("nbgrader") ?? {} },
    }));
  const code = [KEEP_CELLS, ...setupCode(panel, cell)].join("\n");
  const metadata = { session: kernel.clientId, cellId: cell.model.id, cells };
  const future = kernel.requestExecute({ code, silent: true, stop_on_error: false }, true, metadata);
  future.done.catch(() => undefined); // a restart cancels it, along with the cell
}

/** Return Python that runs the setup cell, if one lies above `cell` and this kernel has not run it. */
function setupCode(panel: NotebookPanel, cell: Cell): string[] {
  const above = panel.content.widgets.slice(0, panel.content.widgets.indexOf(cell));
  const setup = above.find((each) => each.model.type === "code" && /^setup\(/m.test(sourceOf(each)));
  const statements = (setup && sourceOf(setup).match(SETUP_STATEMENT)) ?? [];
  return statements.length ? [`if ${IS_NOT_SET_UP}:`, ...statements.map((statement) => `    ${statement}`)] : [];
}
