import { bars, cells, choice, interactive, note, row, shown } from "./kit.js";

const SIDES = [1, 2, 4, 8, 16];
const N = 16;
const loadsOf = (height, width) => (N / height) * (N / width) * (height + width) * N;

export default interactive({
  title: "What a tile saves, in a 16 × 16 × 16 GEMM",
  controls: { height: choice("Tile height", SIDES, 4), width: choice("Tile width", SIDES, 4) },
  compute({ height, width }) {
    const loads = loadsOf(height, width);
    return { loads, saving: loadsOf(1, 1) / loads, intensity: (2 * N ** 3) / (4 * loads) };
  },
  ask: () => "a thread for each element of c makes 8,192 loads. How many are left if a tile loads each value that it needs once?",
  facts: { loads: "loads", saving: "times fewer", intensity: "FLOPs a byte loaded, in FP32" },
  picture: ({ height, width }) => [
    row(
      cells(`a: each value serves ${width}`, N, N, (y) => ({ tone: y < height ? "a" : "" }), 0.8),
      cells(`b: each value serves ${height}`, N, N, (y, x) => ({ tone: x < width ? "b" : "" }), 0.8),
      cells("one tile of c", N, N, (y, x) => ({ tone: y < height && x < width ? "c" : "" }), 0.8),
    ),
    note(`Tiles of the same area, ${height * width}, and their loads.`),
    bars(SIDES.filter((side) => SIDES.includes((height * width) / side)).map((side) => {
      const value = loadsOf(side, (height * width) / side);
      return { label: `${side} × ${(height * width) / side}`, value, text: shown(value), tone: side === height ? "c" : "a" };
    })),
  ],
});
