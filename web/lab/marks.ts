// Marks on the lines of an editor that a report finds fault with.

import { StateEffect, StateField } from "@codemirror/state";
import { Decoration, EditorView } from "@codemirror/view";
import type { Cell } from "@jupyterlab/cells";
import type { CodeMirrorEditor } from "@jupyterlab/codemirror";

export interface Mark {
  line: number; // from 1
  note: string;
}

const replaceMarks = StateEffect.define<Mark[]>();

export const lineMarks = StateField.define<Mark[]>({
  create: () => [],
  update: (marks, { effects }) => effects.find((effect) => effect.is(replaceMarks))?.value ?? marks,
  provide: (field) =>
    EditorView.decorations.compute([field, "doc"], (state) => {
      const marks = state.field(field).filter(({ line }) => line <= state.doc.lines);
      const ranges = marks.map(({ line, note }) =>
        Decoration.line({ class: "kc-marked-line", attributes: { title: note } }).range(state.doc.line(line).from),
      );
      return Decoration.set(ranges, true);
    }),
});

/** Give a cell these marks and no others. One that has never been in view has no editor yet. */
export function setMarks(cell: Cell, marks: Mark[]): void {
  const view = (cell.editor as CodeMirrorEditor | null)?.editor;
  if (view && JSON.stringify(view.state.field(lineMarks)) !== JSON.stringify(marks)) {
    view.dispatch({ effects: replaceMarks.of(marks) });
  }
}
