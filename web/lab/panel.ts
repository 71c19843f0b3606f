// The course panel: what `kernel-course status` shows, by week and day, with links to the exercises.

import { URLExt } from "@jupyterlab/coreutils";
import { ServerConnection } from "@jupyterlab/services";
import { LabIcon } from "@jupyterlab/ui-components";
import { Widget } from "@lumino/widgets";
import { element } from "../dom";
import svgstr from "./icon.svg";

const POLL_MS = 5000; // for what happens outside the notebooks, such as `grade` in a terminal

/** A row of `status --json`, with its `path`. */
interface Exercise {
  id: string;
  week: number;
  notebook: string;
  title: string;
  state: string;
  passed: boolean;
  marks: number;
  max_marks: number;
  best_speed: string;
  path: string | null; // of its notebook, from JupyterLab's root; null if that cannot be opened from here
}

interface Progress {
  folder: string;
  exercises: Exercise[];
  next: string[];
}

export class CoursePanel extends Widget {
  private shown = "";
  private readonly unfolded = new Map<number, boolean>(); // by week, where the learner has chosen

  constructor(private readonly open: (path: string, exercise?: string) => void) {
    super();
    this.id = "kernel-course-panel";
    this.title.icon = new LabIcon({ name: "kernel-course:panel", svgstr });
    this.title.caption = "Course";
    this.addClass("kc-panel");
    setInterval(() => this.update(), POLL_MS);
  }

  protected onAfterShow(): void {
    this.update();
  }

  protected async onUpdateRequest(): Promise<void> {
    if (!this.isVisible || document.hidden) return;
    const progress = await fetchProgress().catch((error: Error) => `Your progress cannot be read. ${error.message}`);
    if (JSON.stringify(progress) === this.shown) return;
    this.shown = JSON.stringify(progress);
    const parts = typeof progress === "string" ? [element("p", { role: "alert" }, progress)] : this.course(progress);
    this.node.replaceChildren(element("h2", {}, "Kernel Course"), ...parts);
  }

  private course({ folder, exercises, next }: Progress): Node[] {
    const upNext = exercises.find((exercise) => !exercise.passed);
    return [
      element("p", {}, summary(exercises)),
      ...(upNext ? [this.link(upNext, "kc-button", `Open the next: ${upNext.id}`)] : []),
      ...next.map((step) => element("p", { className: "kc-note" }, step)),
      ...groups(exercises, "week").map((week) => this.week(week, week[0].week === upNext?.week)),
      element("p", { className: "kc-note" }, `Read from ${folder}. Marks are provisional until the hidden tests pass.`),
    ];
  }

  private week(exercises: Exercise[], isCurrent: boolean): Node {
    const { week } = exercises[0];
    const heading = element("summary", {}, element("b", {}, `Week ${week}`), " ", element("small", {}, summary(exercises)));
    const days = groups(exercises, "notebook").map((day) =>
      element(
        "section",
        {},
        element("h3", {}, this.link({ path: day[0].path }, "", day[0].title)),
        ...day.map((exercise) => this.exercise(exercise)),
      ),
    );
    const details = element("details", { open: this.unfolded.get(week) ?? isCurrent }, heading, ...days);
    heading.onclick = () => this.unfolded.set(week, !details.open);
    return details;
  }

  private exercise(exercise: Exercise): Node {
    const { id, state, passed, marks, max_marks, best_speed } = exercise;
    const [tone, sign] = passed ? ["kc-passed", "✓"] : state === "not tried" ? ["", "○"] : ["kc-failing", "✗"];
    const notes = [state.includes("hidden") && state, best_speed].filter(Boolean).join(" · ");
    return this.link(
      exercise,
      `kc-exercise ${tone}`,
      element("span", { role: "img", ariaLabel: state, title: state }, sign),
      element("span", {}, id),
      element("span", { title: "Marks" }, `${marks}/${max_marks}`),
      element("small", {}, notes),
    );
  }

  private link({ path, id }: { path: string | null; id?: string }, className: string, ...content: (Node | string)[]): Node {
    const onclick = () => path && this.open(path, id);
    const title = path ? "" : "Its notebook is not in this JupyterLab's folder.";
    return element("button", { className, onclick, title, disabled: !path }, ...content);
  }
}

async function fetchProgress(): Promise<Progress> {
  const settings = ServerConnection.makeSettings();
  const response = await ServerConnection.makeRequest(URLExt.join(settings.baseUrl, "kernel-course/progress"), {}, settings);
  if (!response.ok) throw await ServerConnection.ResponseError.create(response);
  return response.json();
}

function groups(exercises: Exercise[], key: "week" | "notebook"): Exercise[][] {
  const values = new Set(exercises.map((exercise) => exercise[key]));
  return [...values].map((value) => exercises.filter((exercise) => exercise[key] === value));
}

function summary(exercises: Exercise[]): string {
  const total = (key: "marks" | "max_marks") => +exercises.reduce((sum, exercise) => sum + exercise[key], 0).toFixed(2);
  const passed = exercises.filter((exercise) => exercise.passed).length;
  return `${passed} of ${exercises.length} passed · ${total("marks")}/${total("max_marks")} marks`;
}
