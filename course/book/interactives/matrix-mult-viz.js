import { cells, demand, interactive, note, range, row, sum, whole } from "./kit.js";

// Small whole numbers with no pattern to see.
const a = (y, x) => ((5 * y + 3 * x + y * x) % 7) - 2;
const b = (y, x) => ((2 * y + 4 * x + y * y) % 5) - 1;
const terms = (k, y, x) => range(k).map((step) => a(y, step) * b(step, x));

export default interactive({
  title: "One element of c = a @ b",
  controls: {
    m: whole("m", 4, 1, 8), n: whole("n", 5, 1, 8), k: whole("k", 3, 1, 8),
    y: whole("Row of c", 2, 0, 7), x: whole("Column of c", 0, 0, 7),
  },
  compute({ m, n, k, y, x }) {
    demand(y < m && x < n, `c has rows 0 to ${m - 1} and columns 0 to ${n - 1}.`);
    return { value: sum(terms(k, y, x)), flops: 2 * m * n * k, loads: 2 * m * n * k, stored: k * (m + n) };
  },
  given: ({ m, n, k, y, x }) => row(
    cells("a", m, k, (i, j) => ({ text: a(i, j), tone: i === y ? "a" : "" }), 2),
    cells("b", k, n, (i, j) => ({ text: b(i, j), tone: j === x ? "b" : "" }), 2),
  ),
  ask: ({ y, x }) => `what is c[${y}, ${x}]?`,
  facts: { value: "is that element", flops: "FLOPs for all of c", loads: "loads, with a thread for each element", stored: "values in a and b" },
  picture: ({ m, n, k, y, x }) => [
    cells("c", m, n, (i, j) => ({ text: sum(terms(k, i, j)), tone: i === y && j === x ? "c" : i === y ? "a" : j === x ? "b" : "" }), 2),
    note(`${range(k).map((step) => `(${a(y, step)} × ${b(step, x)})`).join(" + ")}. The rest of its row needs the same row of a, and the rest of its column the same column of b.`),
    note(`In row-major memory it reads a at ${range(k).map((step) => y * k + step).join(", ")}, and b at ${range(k).map((step) => step * n + x).join(", ")}.`),
  ],
});
