// The lines that reports quote: each is a link to its cell, and a failure's are marked there.

import type { Cell } from "@jupyterlab/cells";
import type { Notebook } from "@jupyterlab/notebook";
import { magicOf, sourceOf } from "./cells";
import { type Mark, setMarks } from "./marks";

/** A report's box, and the cell that it is under. */
export interface Report {
  box: HTMLElement;
  cell: Cell;
}

interface Place {
  cell: Cell;
  line: number;
}

const arrivals = new WeakMap<HTMLElement, number>(); // the order in which reports were first seen
let arrived = 0;

/** Link the lines of every report. Of the reports on one answer, the latest decides which lines are marked. */
export function linkQuotes(notebook: Notebook, reports: Report[]): void {
  for (const { box } of reports) if (!arrivals.has(box)) arrivals.set(box, arrived++);
  const marks = new Map<Cell, Mark[]>();
  for (const report of reports.toSorted((a, b) => arrivals.get(a.box)! - arrivals.get(b.box)!)) {
    const subjects = subjectsOf(notebook, report);
    if (report.box.matches(".kc-pass, .kc-fail")) for (const cell of subjects) marks.set(cell, []);
    for (const label of report.box.querySelectorAll<HTMLElement>(".kc-place")) {
      const place = placeOf(label, subjects);
      link(label, place && (() => goTo(notebook, place)));
      if (place && label.matches(".kc-fail > * > .kc-place")) {
        const note = label.nextElementSibling?.nextElementSibling?.textContent || titleOf(report);
        marks.get(place.cell)?.push({ line: place.line, note });
      }
    }
  }
  for (const cell of notebook.widgets) if (magicOf(cell)) setMarks(cell, marks.get(cell) ?? []);
}

const titleOf = ({ box }: Report): string => box.querySelector(".kc-title")?.textContent?.trim() ?? "";

/** Return the cells of the answer, or of the kernel, that a report's title names. The nearest above it come first. */
function subjectsOf(notebook: Notebook, report: Report): Cell[] {
  const name = /\w+/.exec(titleOf(report))?.[0];
  const index = notebook.widgets.indexOf(report.cell) + 1;
  const cells = [...notebook.widgets.slice(0, index).reverse(), ...notebook.widgets.slice(index)];
  const named = cells.filter((cell) => name && magicOf(cell)?.name === name);
  if (named.length) return named;
  if (magicOf(report.cell)) return [report.cell];
  const definition = new RegExp(`__global__[^;{]*\\b${name}\\s*\\(`);
  return cells.filter((cell) => magicOf(cell) && definition.test(sourceOf(cell))).slice(0, 1);
}

/** Find a quoted line by its text, since an edit may have moved it. A line that has been changed is not found. */
function placeOf(label: HTMLElement, subjects: Cell[]): Place | undefined {
  const number = Number(/line (\d+)/.exec(label.textContent ?? "")?.[1]);
  const code = label.nextElementSibling?.textContent?.trim();
  const places = subjects.flatMap((cell) =>
    sourceOf(cell).split("\n").flatMap((text, index) => (text.trim() === code ? [{ cell, line: index + 1 }] : [])),
  );
  return number ? places.toSorted((a, b) => Math.abs(a.line - number) - Math.abs(b.line - number))[0] : undefined;
}

function link(label: HTMLElement, follow: (() => void) | undefined): void {
  for (const [name, value] of Object.entries({ role: "link", tabindex: "0", "data-lm-suppress-shortcuts": "true" })) {
    if (follow) label.setAttribute(name, value);
    else label.removeAttribute(name);
  }
  label.onclick = follow ?? null;
  label.onkeydown = (event) => {
    if (event.key !== "Enter" || !follow) return;
    event.preventDefault();
    follow();
  };
}

async function goTo(notebook: Notebook, { cell, line }: Place): Promise<void> {
  notebook.activeCellIndex = notebook.widgets.indexOf(cell);
  cell.inputHidden = false;
  await notebook.scrollToCell(cell);
  await cell.ready;
  notebook.mode = "edit";
  const position = { line: line - 1, column: Math.max(0, cell.editor?.getLine(line - 1)?.search(/\S/) ?? 0) };
  cell.editor?.setCursorPosition(position);
  cell.editor?.revealPosition(position);
  cell.editor?.focus();
}
