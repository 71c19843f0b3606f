import { cells, choice, demand, interactive, note, whole } from "./kit.js";

export default interactive({
  title: "Where the blocked layout keeps a scale",
  controls: { length: choice("K", [64, 128, 256, 1024, 4096], 128), row: whole("Row", 37, 0, 1023), k: whole("Element k", 100, 0, 4095) },
  compute({ length, row, k }) {
    demand(k < length, `A row's elements are numbered from 0 to ${length - 1}.`);
    const column = Math.floor(k / 16), [down, across] = [Math.floor(row / 128), Math.floor(column / 4)];
    const tile = down * (length / 64) + across, line = row % 32, slot = 4 * Math.floor((row % 128) / 32) + (column % 4);
    return { column, down, across, tile, line, slot, offset: 512 * tile + 16 * line + slot, plain: row * (length / 16) + column };
  },
  given: () => note("A scale covers 16 elements. A tile of 128 rows × 4 scales is 32 lines of 16 bytes, and its first line holds rows 0, 32, 64 and 96. Tiles run along K first."),
  ask: () => "at which byte is this element's scale?",
  facts: { offset: "is its byte", tile: "is its tile", line: "is its line", slot: "is its place in the line", plain: "in the plain layout" },
  picture: ({ down, across, tile, line, slot }) => cells(`Tile ${tile}, a line to a row. Each byte shows the row and the column of its scale.`, 32, 16, (y, x) => ({
    text: `${128 * down + 32 * Math.floor(x / 4) + y}:${4 * across + (x % 4)}`,
    tone: y === line && x === slot ? "b" : Math.floor(x / 4) % 2 ? "a" : "",
  }), 3.6),
});
