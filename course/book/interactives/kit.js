// What every interactive shares: its controls, the prediction, and a few kinds of picture.

export class BadInput extends Error {}

const SVG_TAGS = new Set(["svg", "line", "polyline", "circle", "text"]);

export function h(tag, attributes = {}, ...children) {
  const node = document.createElementNS(`http://www.w3.org/${SVG_TAGS.has(tag) ? "2000/svg" : "1999/xhtml"}`, tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child !== undefined && child !== false));
  return node;
}

export const range = (count) => Array.from({ length: count }, (_, index) => index);
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export function shown(value, digits = 4) {
  if (typeof value !== "number") return value;
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : value > 0 ? "Inf" : "-Inf";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e13)) return value.toExponential(digits - 1);
  return value.toLocaleString("en-US", size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
}

// Controls. `read` turns what the reader typed into a value, or refuses it.

const toNumber = (text) => (text.trim() === "" ? NaN : Number(text.replace("−", "-").replace(/^([+-]?)inf(inity)?$/i, "$1Infinity")));

function bounded(label, value, min, max, step) {
  const input = () => h("input", { type: "number", value, min, max, step });
  const read = (field) => {
    const typed = toNumber(field.value);
    if (typed >= min && typed <= max && (step === "any" || Number.isInteger(typed))) return typed;
    throw new BadInput(`${label} must be a ${step === "any" ? "" : "whole "}number from ${shown(min)} to ${shown(max)}.`);
  };
  return { label, input, read };
}

export const whole = (label, value, min, max) => bounded(label, value, min, max, 1);
export const real = (label, value, min, max) => bounded(label, value, min, max, "any");

export function choice(label, options, first = options[0]) {
  const input = () => h("select", {}, options.map((option) => h("option", { selected: option === first }, `${option}`)));
  return { label, input, read: (field) => options[field.selectedIndex] };
}

const THOUSANDS = /^[+−-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/;

// In "1,000, 1,001" a comma with no space after it marks thousands, and in "1,2,3" it parts numbers.
function numbersIn(label, text) {
  const words = text.split(/,?[\s;[\]()]+/).filter(Boolean);
  return words.flatMap((word) => {
    const isPadded = /,0\d/.test(word), isOne = THOUSANDS.test(word);
    if (isOne && (words.length > 1 || isPadded)) return [word.replaceAll(",", "")];
    const isUnclear = isOne || isPadded || (words.length > 1 && /\d,\d/.test(word) && !/,\s/.test(text));
    demand(!isUnclear, `${label}: "${word}" could be one number or several. Put a space after a comma between numbers, and use a point for decimals.`);
    return word.split(",").filter(Boolean);
  }).map(toNumber);
}

export function list(label, value, most) {
  const read = (field) => {
    const values = numbersIn(label, field.value);
    if (values.length >= 1 && values.length <= most && values.every((x) => Math.abs(x) <= 1e30)) return values;
    throw new BadInput(`${label} must be 1 to ${most} finite numbers, with commas between them and a point for decimals.`);
  };
  return { label, input: () => h("input", { type: "text", value, spellcheck: "false" }), read, wide: true };
}

export function demand(condition, message) {
  if (!condition) throw new BadInput(message);
}

// Pictures. A tone is "a", "b", "c", "bad" or "idle".

export const note = (...text) => h("div", { class: "kci-note" }, ...text);
export const row = (...parts) => h("div", { class: "kci-row" }, ...parts);

export function cells(caption, rows, columns, cell, size = 1.5) {
  const boxes = range(rows * columns).map((index) => {
    const { text = "", tone = "" } = cell(Math.floor(index / columns), index % columns) ?? {};
    return h("span", { class: tone && `kci-${tone}` }, `${text}`);
  });
  const grid = h("div", { class: "kci-cells", style: `grid-template-columns: repeat(${columns}, ${size}em); grid-auto-rows: ${Math.min(size, 1.6)}em` }, boxes);
  return h("div", { class: "kci-figure" }, note(caption), h("div", { class: "kci-scroll", role: "img", "aria-label": caption }, grid));
}

export function bars(items, most = Math.max(...items.map((item) => item.value).filter(Number.isFinite))) {
  return h("div", { class: "kci-bars" }, items.map(({ label, value, text = shown(value), tone = "a" }) => [
    h("span", {}, label),
    h("span", {}, h("i", { class: `kci-${tone}`, style: `width: ${Math.min(100, (100 * value) / most) || 0}%` })),
    h("span", {}, text),
  ]));
}

export function table(headings, rows) {
  const line = (tag, items) => h("tr", {}, items.map((item) => h(tag, {}, shown(item))));
  return h("div", { class: "kci-scroll" }, h("table", {}, line("th", headings), rows.map((items) => line("td", items))));
}

// `compute` maps the controls' values to a result, and `facts` names the parts of it to list. The first of those is
// what `ask` asks for, and stays hidden, with `picture`, until the reader has predicted it. `given` is always shown.
export function interactive({ title, controls, compute, ask, facts, given = () => [], picture, tolerance = 0, digits = 4 }) {
  const render = ({ el }) => {
    const fields = Object.fromEntries(Object.entries(controls).map(([name, control]) => [name, control.input()]));
    const [setting, question, outcome] = range(3).map(() => h("div"));
    const verdict = h("div", { class: "kci-verdict", role: "status" });
    const guess = h("input", { type: "text", name: "prediction", "aria-label": "Your prediction", autocomplete: "off" });
    const toggle = h("button", { type: "button", onclick: () => refresh(!revealed) });
    let revealed = false, result;

    function set(name, value) {
      const focused = [...setting.querySelectorAll("button")].indexOf(document.activeElement);
      fields[name].value = value;
      refresh(revealed);
      setting.querySelectorAll("button")[focused]?.focus();
    }

    function refresh(reveal) {
      revealed = reveal;
      result = undefined;
      toggle.textContent = revealed ? "Hide, and predict again" : "Just show me";
      for (const part of [setting, question, outcome, verdict]) part.replaceChildren();
      try {
        const values = Object.fromEntries(Object.entries(controls).map(([name, control]) => [name, control.read(fields[name])]));
        result = { ...values, ...compute(values) };
      } catch (error) {
        if (!(error instanceof BadInput)) throw error;
        verdict.append(h("span", { class: "kci-error" }, error.message));
        return;
      }
      setting.append(h("div", {}, given(result, set)));
      question.append(h("b", {}, "Predict: "), ask(result));
      if (!revealed) return;
      const listed = Object.entries(facts).map(([name, label]) => h("div", {}, h("b", { "data-fact": name, "data-value": `${result[name]}` }, shown(result[name], digits)), label));
      outcome.append(h("div", { class: "kci-facts" }, listed), h("div", {}, picture(result)));
    }

    function check(event) {
      event.preventDefault();
      if (!result) return;
      const typed = guess.value.trim().replace(/,(?=\d{3}(\D|$))/g, "").replace(/\s*%$/, "");
      const predicted = toNumber(typed), right = result[Object.keys(facts)[0]];
      if (Number.isNaN(predicted) && !/^nan$/i.test(typed)) return verdict.replaceChildren("Type a number first, with a point for decimals.");
      refresh(true);
      const close = Object.is(predicted, right) || (Number.isFinite(right) && Math.abs(predicted - right) <= tolerance * Math.abs(right));
      verdict.append(close ? `Right: ${shown(right, digits)}. Now change something.` : `You said ${shown(predicted, 9)}, and it is ${shown(right, digits)}. See why below.`);
    }

    const labels = Object.entries(controls).map(([name, control]) => {
      fields[name].name = name;
      fields[name].addEventListener("input", () => refresh(revealed));
      return h("label", { class: control.wide && "kci-wide" }, control.label, fields[name]);
    });
    // JupyterLab would take the arrow keys for itself, and it cancels what Enter does by default.
    function onkeydown(event) {
      if (event.key !== "Enter") return;
      event.preventDefault();
      if (event.target === guess) check(event);
      else if (event.target.localName === "button") event.target.click();
    }
    el.append(h("div", { class: "kci", role: "group", "aria-label": title, "data-lm-suppress-shortcuts": "true", onkeydown },
      h("div", { class: "kci-title" }, title),
      h("div", { class: "kci-controls" }, labels),
      setting,
      h("form", { onsubmit: check }, question, row(guess, h("button", {}, "Check"), toggle)),
      verdict,
      outcome,
    ));
    refresh(false);
  };
  return { render };
}
