import { cells, choice, interactive, note, range, whole } from "./kit.js";

const READS = {
  "tile[lane][0]": (lane) => [lane, 0],
  "tile[0][lane]": (lane) => [0, lane],
  "tile[lane][lane]": (lane) => [lane, lane],
  "tile[lane / 8][lane % 8]": (lane) => [Math.floor(lane / 8), lane % 8],
  "tile[lane / 2][0]": (lane) => [Math.floor(lane / 2), 0],
  "tile[0][0]": () => [0, 0],
};

export default interactive({
  title: "One warp reads __shared__ float tile[32][pitch]",
  controls: { read: choice("Each lane reads", Object.keys(READS)), pitch: whole("pitch", 40, 32, 96) },
  compute({ read, pitch }) {
    const words = range(32).map(READS[read]).map(([y, x]) => y * pitch + x);
    // Lanes that want the same word are served together.
    const queues = range(32).map((bank) => [...new Set(words.filter((word) => word % 32 === bank))]);
    const turns = Math.max(...queues.map((queue) => queue.length));
    return { words, queues, turns, conflicts: turns - 1, banks: queues.filter((queue) => queue.length).length };
  },
  ask: () => "each of the 32 banks serves one word at a time. How many turns does the read take?",
  facts: { turns: "turns", conflicts: "bank conflicts", banks: "banks in use" },
  picture: ({ words, queues, turns }) => [
    cells("A column for each bank and a row for each turn, with the first lane that it serves.", turns, 32, (turn, bank) => {
      const word = queues[bank][turn];
      return word === undefined ? {} : { text: words.indexOf(word), tone: turn ? "bad" : "c" };
    }),
    note("Every row after the first is a conflict. Which pitches let a column be read in one turn?"),
  ],
});
