// The extension's plugins. Each can be switched off alone, with `jupyter labextension disable ID`.

import { ILabShell, ILayoutRestorer, type JupyterFrontEndPlugin } from "@jupyterlab/application";
import { EditorExtensionRegistry, IEditorExtensionRegistry } from "@jupyterlab/codemirror";
import { PageConfig } from "@jupyterlab/coreutils";
import { INotebookTracker, NotebookActions } from "@jupyterlab/notebook";
import { element } from "../dom";
import { cudaWhereNamed } from "./cuda";
import { answerTheSite, openNotebook } from "./links";
import { lineMarks } from "./marks";
import { followOutputs } from "./outputs";
import { CoursePanel } from "./panel";
import { prepareKernel } from "./running";
import style from "./style.css";

document.head.append(element("style", {}, style));

export const plugins: JupyterFrontEndPlugin<void>[] = [
  {
    id: "kernel-course:cuda",
    description: "Edits %%cuda cells as CUDA C++.",
    autoStart: true,
    requires: [IEditorExtensionRegistry],
    activate(_, editors: IEditorExtensionRegistry) {
      editors.addExtension({
        name: "kernel-course:cuda",
        factory: ({ model }) => EditorExtensionRegistry.createImmutableExtension(cudaWhereNamed(model.sharedModel.getSource())),
      });
    },
  },
  {
    id: "kernel-course:running",
    description: "Shows the kernel a notebook's cells, and sets it up again after a restart.",
    autoStart: true,
    requires: [INotebookTracker],
    activate(_, notebooks: INotebookTracker) {
      NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
        const panel = notebooks.find((each) => each.content === notebook);
        if (panel) prepareKernel(panel, cell);
      });
    },
  },
  {
    id: "kernel-course:outputs",
    description: "Links reports to the lines that they quote, and suits figures to the theme.",
    autoStart: true,
    requires: [INotebookTracker, IEditorExtensionRegistry],
    activate(_, notebooks: INotebookTracker, editors: IEditorExtensionRegistry) {
      editors.addExtension({ name: "kernel-course:marks", factory: () => EditorExtensionRegistry.createImmutableExtension(lineMarks) });
      notebooks.widgetAdded.connect((_, panel) => followOutputs(panel));
    },
  },
  {
    id: "kernel-course:links",
    description: "Opens the site's links to notebooks in this JupyterLab.",
    autoStart: true,
    activate: answerTheSite,
  },
  {
    id: "kernel-course:panel",
    description: "Lists the course's weeks, days and exercises, with the learner's progress.",
    autoStart: true,
    optional: [ILabShell, ILayoutRestorer],
    activate(app, shell: ILabShell | null, restorer: ILayoutRestorer | null) {
      const panel = new CoursePanel((path, exercise) => openNotebook(app, { path, exercise }));
      app.shell.add(panel, "left", { rank: 50 });
      restorer?.add(panel, panel.id);
      NotebookActions.selectionExecuted.connect(() => panel.update());
      if (PageConfig.getOption("kernelCourseWorkingCopy") !== "true") return;
      // On a first visit it comes to the front, after the file browser has done the same.
      void shell?.restored.then(({ fresh }) => fresh && setTimeout(() => shell.activateById(panel.id)));
    },
  },
];
