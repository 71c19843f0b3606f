// How the course's notebooks and answers are known.

import type { Cell } from "@jupyterlab/cells";
import type { Notebook } from "@jupyterlab/notebook";

export const sourceOf = (cell: Cell): string => cell.model.sharedModel.getSource();

/** Return the magic and the name on an answer cell's first line, or null for any other cell. */
export function magicOf(cell: Cell): { magic: string; name: string } | null {
  const found = /^\s*%%(cuda|launcher|triton|answer)\b(?: +--ptx)? *(\w*)/.exec(sourceOf(cell));
  return found && { magic: found[1], name: found[2] };
}

export function isCourseNotebook(notebook: Notebook): boolean {
  return notebook.widgets.some((cell) => /^(from|import) autograder\b/m.test(sourceOf(cell)));
}

/** Return the Adler-32 of a cell's text after its magic line, as autograder/notebook/showing.py takes it. */
export function checksum(cell: Cell): number {
  const lines = sourceOf(cell).split("\n").map((line) => line.trimEnd()).filter(Boolean);
  let [low, high] = [1, 0];
  for (const byte of new TextEncoder().encode(lines.slice(1).join("\n"))) {
    low = (low + byte) % 65521;
    high = (high + low) % 65521;
  }
  return high * 65536 + low;
}
