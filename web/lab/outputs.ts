// Keep a notebook's reports and figures in step with its cells.

import { type Cell, CodeCell } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";
import { element } from "../dom";
import { checksum, isCourseNotebook, magicOf } from "./cells";
import { linkQuotes, type Report } from "./quotes";
import { prepareKernel } from "./running";

const DELAY_MS = 100;
const WIDGET = "application/vnd.jupyter.widget-view+json";

/** What a check saves with its report. */
interface CheckRecord {
  id?: string;
  checksums?: number[]; // of the cells that it checked
  has_hidden_tests?: boolean;
}

/** From now on, refresh a notebook's outputs soon after anything in it is typed, run or scrolled into view. */
export function followOutputs(panel: NotebookPanel): void {
  let timer: number | undefined;
  const observer = new MutationObserver(() => {
    timer ??= setTimeout(() => {
      timer = undefined;
      if (!panel.isDisposed && isCourseNotebook(panel.content)) refresh(panel);
    }, DELAY_MS);
  });
  observer.observe(panel.content.node, { childList: true, characterData: true, subtree: true });
  panel.disposed.connect(() => observer.disconnect());
}

function refresh(panel: NotebookPanel): void {
  const reports: Report[] = [];
  for (const cell of panel.content.widgets) {
    if (!(cell instanceof CodeCell)) continue;
    cell.outputArea.widgets.slice(0, cell.model.outputs.length).forEach(({ node }, index) => {
      const { data, metadata } = cell.model.outputs.get(index);
      node.classList.toggle("kc-figure", `${data["text/plain"]}`.startsWith("<Figure size"));
      node.classList.toggle("kc-lost-widget", WIDGET in data && node.textContent.includes("model not found"));
      const box = node.querySelector<HTMLElement>(".kc-box:not(.kc-quiz *)");
      if (!box) return;
      const record = (metadata.kernel_course ?? {}) as CheckRecord;
      reports.push({ box, cell });
      box.classList.toggle("kc-outdated", isOutdated(record, panel.content.widgets));
      if (record.has_hidden_tests) offerHiddenTests(box, () => runHiddenTests(panel, cell, record.id ?? ""));
    });
  }
  linkQuotes(panel.content, reports);
}

function isOutdated({ id, checksums = [] }: CheckRecord, cells: readonly Cell[]): boolean {
  const present = cells.filter((cell) => id && magicOf(cell)?.name === id).map(checksum);
  return checksums.some((checked) => !present.includes(checked));
}

function offerHiddenTests(box: HTMLElement, onclick: () => void): void {
  if (box.querySelector("button")) return;
  box.append(element("button", { className: "kc-button", onclick }, "Run the hidden tests"));
}

/** Run them in the check's place, as that cell cannot be edited. */
function runHiddenTests(panel: NotebookPanel, cell: CodeCell, id: string): void {
  const kernel = panel.sessionContext.session?.kernel;
  if (!kernel) return;
  prepareKernel(panel, cell);
  const code = `__import__("autograder.notebook").notebook.check(${JSON.stringify(`${id}`)}, hidden=True)`;
  const future = kernel.requestExecute({ code, store_history: false }, false, { cellId: cell.model.id });
  const finish = () => cell.isDisposed || (cell.model.executionState = "idle");
  cell.outputArea.future = future;
  cell.model.executionState = "running";
  future.done.then(finish, finish);
}
