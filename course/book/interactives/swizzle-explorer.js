import { cells, choice, demand, interactive, note, range, whole } from "./kit.js";

const ROW_PIECES = { "128 bytes": 8, "64 bytes": 4, "32 bytes": 2, "none, rows of 128": 8 };
const ROWS = 16;

export default interactive({
  title: "Where the TMA puts a piece of 16 bytes",
  controls: {
    swizzle: choice("Swizzle", Object.keys(ROW_PIECES)), first: whole("The tile's first line", 0, 0, 7),
    row: whole("Row", 5, 0, ROWS - 1), piece: whole("Piece of the row", 1, 0, 7),
  },
  compute({ swizzle, first, row, piece }) {
    const pieces = ROW_PIECES[swizzle], period = swizzle.startsWith("none") ? 1 : pieces;
    demand(piece < pieces, `Such a row has pieces 0 to ${pieces - 1}.`);
    const find = (r) => {
      const line = first + Math.floor((r * pieces + piece) / 8);
      return { line, place: (r * pieces + piece) % 8 ^ line % period };
    };
    const band = range(8).map((r) => find(row - (row % 8) + r).place);
    const turns = Math.max(...range(8).map((place) => band.filter((each) => each === place).length));
    return { pieces, period, turns, ...find(row) };
  },
  given: ({ period }) => note(`A line is 128 bytes, with places 0 to 7. The rows fill the lines in order. ${
    period > 1 ? `Then the piece at place p of line n moves to p ^ (n % ${period}).` : "Nothing moves."}`),
  ask: () => "at which place in its line is this piece?",
  facts: { place: "is its place", line: "is its line", turns: "turns of the banks to read it from 8 rows" },
  picture: ({ pieces, period, first, row, piece }) => [
    cells(`Lines ${first} to ${first + 2 * pieces - 1}. A cell is row.piece. Yours is orange, and the same piece of its 8 rows is blue.`, 2 * pieces, 8, (y, place) => {
      const index = 8 * y + (place ^ (first + y) % period), [r, p] = [Math.floor(index / pieces), index % pieces];
      const isInBand = p === piece && Math.floor(r / 8) === Math.floor(row / 8);
      return { text: `${r}.${p}`, tone: isInBand && (r === row ? "b" : "a") };
    }, 3),
    note("Pieces in one column share their banks. Move the tile down a line: the pattern stays with the lines."),
  ],
});
