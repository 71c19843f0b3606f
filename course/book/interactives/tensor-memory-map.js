import { cells, choice, demand, interactive, note, whole } from "./kit.js";

const LANES = 128, COLUMNS = 512, WARP = 32;
const MMA_K = 64, GROUP = 16; // an NVFP4 MMA's steps, and those that share a scale
const scaleColumns = (rows) => Math.max(rows, LANES) / WARP; // for one MMA; a copy fills 4 columns, even for 64 rows
const [SUM, A_SCALE, B_SCALE] = ["a sum", "a scale of A", "a scale of B"];

export default interactive({
  title: "Tensor memory for a tile of 128 × N in NVFP4",
  controls: {
    width: choice("N", [64, 128, 256], 128), products: choice("Products that share A", [1, 2]), depth: choice("Steps of k in a stage", [64, 128, 256], 128),
    wanted: choice("Find", [SUM, A_SCALE, B_SCALE], A_SCALE), row: whole("Row", 70, 0, 255), index: whole("Column n, or step k", 100, 0, 255),
  },
  compute({ width, products, depth, wanted, row, index }) {
    const aStart = products * width, bStart = aStart + (depth / MMA_K) * scaleColumns(LANES);
    const used = bStart + products * (depth / MMA_K) * scaleColumns(width);
    demand(used <= COLUMNS, `The sums take ${aStart} columns and the scales ${used - aStart}, and there are only ${COLUMNS}.`);
    const rows = wanted === B_SCALE ? width : LANES, indices = wanted === SUM ? width : depth;
    demand(row < rows && index < indices, `Here a row is 0 to ${rows - 1}, and a ${wanted === SUM ? "column" : "step"} 0 to ${indices - 1}.`);
    const scaleColumn = (wanted === A_SCALE ? aStart : bStart) + Math.floor(index / MMA_K) * scaleColumns(rows) + Math.floor(row / WARP);
    const place = wanted === SUM ? { column: index, lane: row, byte: 0 } : { column: scaleColumn, lane: row % WARP, byte: (index % MMA_K) / GROUP | 0 };
    return { aStart, bStart, used, allocated: 2 ** Math.ceil(Math.log2(used)), ...place };
  },
  given: ({ aStart, bStart }) => note(
    `The sums come first, a row to a lane. A's scales start at column ${aStart}, and the first B's at ${bStart}. `,
    "A cell has a row's 4 scales for 64 steps. Rows 0 to 31 fill one column, rows 32 to 63 the next, and so on, padded to 128 rows; then come the next 64 steps."),
  ask: () => "in which column is it?",
  facts: { column: "is its column", lane: "is its first lane", byte: "is its first byte", used: "columns in use", allocated: "to allocate" },
  picture({ aStart, bStart, used, allocated, wanted, column, lane }) {
    const draw = (caption, first, count, each, size) => cells(caption, LANES / WARP, count, (quarter, x) => {
      const at = first + x * each, isFound = at <= column && column < at + each && (wanted !== SUM || quarter === Math.floor(lane / WARP));
      const tone = at < aStart ? "a" : at < used ? (each === 1 && at >= bStart ? "c" : "b") : at < allocated ? "" : "idle";
      return { text: isFound ? "●" : "", tone };
    }, size);
    return [
      draw("All of it: a cell is 32 lanes × 16 columns. Sums are blue and scales orange. Hatched is not allocated.", 0, COLUMNS / 16, 16, 1.3),
      draw(`The scales alone, in columns ${aStart} to ${used - 1}: a cell is 32 lanes × 1 column. B's are green.`, aStart, used - aStart, 1, 1.1),
      note(wanted === SUM ? `Of a warpgroup, only warp ${Math.floor(lane / WARP)} can read that sum.` : "A scale is there four times, once in each 32 lanes."),
    ];
  },
});
