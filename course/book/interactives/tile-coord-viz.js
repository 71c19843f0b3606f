import { cells, choice, demand, interactive, note, whole } from "./kit.js";

export default interactive({
  title: "A program's tile, and its mask",
  controls: {
    rows: whole("Rows", 10, 1, 24), cols: whole("Columns", 13, 1, 32),
    height: choice("Tile height", [2, 4, 8], 4), width: choice("Tile width", [2, 4, 8, 16], 8),
    down: whole("program_id(0)", 2, 0, 11), across: whole("program_id(1)", 1, 0, 15),
  },
  compute({ rows, cols, height, width, down, across }) {
    const grid = [Math.ceil(rows / height), Math.ceil(cols / width)];
    demand(down < grid[0] && across < grid[1], `The grid is ${grid.join(" × ")}, so the ids stop at ${grid[0] - 1} and ${grid[1] - 1}.`);
    const inside = Math.min(height, rows - down * height) * Math.min(width, cols - across * width);
    return { grid, masked: height * width - inside, programs: grid[0] * grid[1], corner: down * height * cols + across * width };
  },
  ask: () => "program_id(0) counts tiles down and program_id(1) across. How many of this tile's elements are masked off?",
  facts: { masked: "elements masked off", programs: "programs", corner: "is the offset of its corner" },
  picture: ({ rows, cols, height, width, down, across, grid }) => [
    cells("The tiles over the matrix. Yours shows the offset that each of its elements works out.", grid[0] * height, grid[1] * width, (y, x) => {
      const [i, j] = [Math.floor(y / height), Math.floor(x / width)], inside = y < rows && x < cols;
      if (i === down && j === across) return { text: y * cols + x, tone: inside ? "b" : "bad" };
      return { tone: inside ? ((i + j) % 2 ? "a" : "") : "idle" };
    }, 2.1),
    note("An offset beyond the right edge can be a real element of the next row. So a mask must test rows and columns, not offsets."),
  ],
});
