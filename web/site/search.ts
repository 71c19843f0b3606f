// The site's search page: for each section that matches, its best passage, with a link to that very passage.

import MiniSearch, { type SearchResult } from "minisearch";
import { element } from "../dom";

/** autograder/site/search.py writes these. */
interface Passage {
  page: string;
  heading: string;
  text: string;
  address: string;
}
declare const PASSAGES: Passage[];

const MOST_RESULTS = 30;
const EXCERPT = { before: 80, length: 260 }; // characters
const NAME = /[\p{L}\p{N}_]+(?:\.[\p{L}\p{N}_]+)*/gu; // such as `cp.async` or `__syncthreads`

const names = (text: string): string[] => text.match(NAME) ?? [];
const namesAndParts = (text: string): string[] => names(text).flatMap((name) => [...new Set([name, ...name.split(/[._]+/)])]);
const stem = (term: string): string => term.toLowerCase().replace(/(?<=\w\w[^s])s$/, "");
const isInNotebook = ({ address }: Passage): boolean => address.startsWith("notebooks/");

const index = new MiniSearch({
  fields: ["heading", "text"],
  tokenize: namesAndParts,
  processTerm: stem,
  searchOptions: {
    tokenize: names,
    combineWith: "AND",
    prefix: (term) => term.length > 3,
    weights: { prefix: 0.2, fuzzy: 0.2 },
    boost: { heading: 2 },
    boostDocument: (id) => (isInNotebook(PASSAGES[id]) ? 1 : 1.5),
  },
});
index.addAll(PASSAGES.map((passage, id) => ({ ...passage, id })));

function search(query: string): SearchResult[] {
  const exact = index.search(query);
  const best = new Map<string, SearchResult>();
  for (const hit of exact.length ? exact : index.search(query, { fuzzy: 0.2 })) {
    const section = `${PASSAGES[hit.id].page}\n${PASSAGES[hit.id].heading}`;
    if (!best.has(section)) best.set(section, hit);
  }
  return [...best.values()];
}

/** Return the text around the first match, with each match marked. */
function excerpt(text: string, terms: string[]): (Node | string)[] {
  const matches = [...text.matchAll(NAME)].filter(([name]) => namesAndParts(name).some((part) => terms.includes(stem(part))));
  const first = matches[0]?.index ?? 0;
  const start = first > EXCERPT.before ? Math.min(first, text.indexOf(" ", first - EXCERPT.before) + 1) : 0;
  const space = text.indexOf(" ", start + EXCERPT.length);
  const end = space < 0 ? text.length : space;
  const parts: (Node | string)[] = start ? ["… "] : [];
  let at = start;
  for (const match of matches.filter(({ index }) => index < end)) {
    parts.push(text.slice(at, match.index), element("mark", {}, match[0]));
    at = match.index + match[0].length;
  }
  return [...parts, text.slice(at, end), end < text.length ? " …" : ""];
}

function result({ id, terms }: SearchResult): Node {
  const passage = PASSAGES[id];
  const [className, kind] = isInNotebook(passage) ? ["kc-notebook", "Notebook · "] : ["", ""];
  return element(
    "li",
    {},
    element("a", { href: passage.address, className }, passage.heading || passage.page),
    element("small", {}, kind + passage.page),
    element("p", {}, ...excerpt(passage.text, terms)),
  );
}

function show(query: string): void {
  const hits = search(query);
  const count = hits.length > MOST_RESULTS ? `The best ${MOST_RESULTS} of ${hits.length}` : hits.length || "No";
  const status = `${count} section${hits.length === 1 ? "" : "s"} for “${query}”.`;
  document.getElementById("search-status")!.textContent = query.trim() && status;
  document.getElementById("search-results")!.replaceChildren(...hits.slice(0, MOST_RESULTS).map(result));
}

const field = document.querySelector<HTMLInputElement>(".kc-search input")!;
field.value = new URLSearchParams(location.search).get("q") ?? "";
field.oninput = () => {
  history.replaceState(null, "", `?${new URLSearchParams({ q: field.value })}`);
  show(field.value);
};
show(field.value);
