// Shows the HTML that the kernel draws, and turns clicks and keys into its commands.

const KEYS = {
  ArrowRight: "step", ArrowLeft: "back", ArrowDown: "next", ArrowUp: "back next",
  b: "barrier", B: "back barrier", Home: "start", End: "end",
};
const MOST_WAITING = 4; // commands, so that a key which is held down does not run on after it is let go

function commandFor(event) {
  const { target } = event;
  const key = target.closest(".kd-matrix")?.dataset.key;
  const picture = target.closest("svg[data-shape], svg[data-duration]");
  if (picture) {
    const box = picture.getBoundingClientRect();
    const x = Math.max(event.clientX - box.left, 0) / box.width;
    const y = Math.max(event.clientY - box.top, 0) / box.height;
    const { shape, duration, thread } = picture.dataset;
    if (duration) return `time ${Math.ceil(x * duration)} ${thread}`;
    const [rows, columns] = shape.split(" ");
    return `scroll ${key} ${Math.floor(y * rows)} ${Math.floor(x * columns)}`;
  }
  if (target.dataset.at) return `show ${key}[${target.dataset.at}]`;
  const command = target.closest("[data-do]")?.dataset.do;
  if (!command?.startsWith("line ")) return command;
  if (event.shiftKey) return `back ${command}`;
  return getSelection().isCollapsed ? command : undefined; // a drag selects text
}

// Scroll a pane, and not the page, until its focus is clear of the edges and of the headings that stick there.
function reveal(pane) {
  const focus = pane.querySelector(".kd-focus")?.getBoundingClientRect();
  if (!focus) return;
  const box = pane.getBoundingClientRect();
  const corner = pane.querySelector("th")?.getBoundingClientRect() ?? { width: 0, height: focus.height };
  const [top, left] = [box.top + corner.height, box.left + corner.width];
  const [bottom, right] = [box.top + pane.clientHeight, box.left + pane.clientWidth];
  if (pane.dataset.pane !== "variables" && (focus.top < top || focus.bottom > bottom - focus.height)) {
    pane.scrollTop += (focus.top + focus.bottom - top - bottom) / 2;
  }
  if (pane.dataset.pane !== "source" && (focus.left < left - 1 || focus.right > right)) {
    pane.scrollLeft += (focus.left + focus.right - left - right) / 2;
  }
}

function render({ model, el }) {
  const root = Object.assign(document.createElement("div"), { className: "kd", tabIndex: 0, ariaLabel: "Debugger", role: "group" });
  root.dataset.lmSuppressShortcuts = "true"; // or JupyterLab would take the keys
  el.append(root);
  const panes = () => [...root.querySelectorAll("[data-pane]")];
  const controls = () => [...root.querySelectorAll("button, input, select, summary")];
  const nameOf = (control) => control?.dataset.do ?? control?.dataset.set;
  let waiting = 0;

  function draw() {
    const scrolled = new Map(panes().map((pane) => [pane.dataset.pane, [pane.scrollLeft, pane.scrollTop]]));
    const isOpen = root.querySelector("details")?.open;
    const focused = root.contains(document.activeElement) && document.activeElement;
    root.innerHTML = model.get("page").html;
    if (isOpen !== undefined) root.querySelector("details")?.toggleAttribute("open", isOpen);
    for (const pane of panes()) {
      pane.scrollTo(...(scrolled.get(pane.dataset.pane) ?? [0, 0]));
      reveal(pane);
    }
    if (focused) {
      const same = nameOf(focused) && controls().find((control) => nameOf(control) === nameOf(focused));
      (same || root).focus({ preventScroll: true });
    }
    waiting = Math.max(waiting - 1, 0);
    root.ariaBusy = waiting > 0;
  }

  function send(command) {
    if (!command || waiting >= MOST_WAITING) return;
    root.ariaBusy = ++waiting > 0;
    model.send(command);
  }

  root.addEventListener("click", (event) => send(commandFor(event)));
  root.addEventListener("change", ({ target }) => send(`${target.dataset.set} ${target.value.replaceAll(";", " ")}`));
  root.addEventListener("keydown", (event) => {
    if (!KEYS[event.key] || event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    send(KEYS[event.key]);
  });
  model.on("change:page", draw);
  draw();
  let width = 0; // it has none until it is in the page
  const observer = new ResizeObserver(() => {
    if (width === root.clientWidth) return;
    width = root.clientWidth;
    for (const pane of panes()) {
      pane.scrollTo(0, 0);
      reveal(pane);
    }
  });
  observer.observe(root);
  return () => observer.disconnect();
}

export default { render };
