import { interactive, list, note, range, sum, table, whole } from "./kit.js";

export default interactive({
  title: "The running maximum and sum, a tile at a time",
  controls: { logits: list("Logits", "1, 3, 2, 0, 6, 4, 5, 7", 32), size: whole("Values a tile", 2, 1, 32) },
  compute({ logits, size }) {
    let top = -Infinity, total = 0;
    const steps = range(Math.ceil(logits.length / size)).map((index) => {
      const tile = logits.slice(index * size, (index + 1) * size), before = top;
      top = Math.max(top, ...tile);
      const factor = Math.exp(before - top), added = sum(tile.map((x) => Math.exp(x - top)));
      total = total * factor + added;
      return { tile, top, factor, added, total, rose: index > 0 && top > before };
    });
    return { steps, total, rescales: steps.filter((step) => step.rose).length, direct: sum(logits.map((x) => Math.exp(x - top))) };
  },
  ask: () => "after the first tile, how many tiles make the old sum shrink before they add to it?",
  facts: { rescales: "tiles shrink it", total: "is the sum, in one pass", direct: "is the sum, in two" },
  picture: ({ steps }) => [
    table(["tile", "maximum", "old sum times", "plus", "sum"], steps.map(({ tile, top, factor, added, total }) => [tile.join(", "), top, factor, added, total])),
    note("Reorder the logits, or change the tiles. The steps change and the last line's sum does not."),
  ],
});
