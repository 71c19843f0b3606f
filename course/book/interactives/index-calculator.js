import { cells, choice, demand, interactive, note, whole } from "./kit.js";

export default interactive({
  title: "Which thread has which element?",
  controls: {
    n: whole("Elements", 100, 1, 512),
    threads: choice("Threads a block", [8, 16, 32], 16),
    element: whole("Find element", 75, 0, 511),
  },
  compute({ n, threads, element }) {
    demand(element < n, `The elements are numbered from 0 to ${n - 1}.`);
    const blocks = Math.ceil(n / threads);
    return { blocks, spare: blocks * threads - n, block: Math.floor(element / threads), thread: element % threads };
  },
  ask: () => "you launch just enough blocks to give every element a thread. How many threads have no element?",
  facts: { spare: "threads beyond the end", blocks: "blocks", block: "is your element's blockIdx.x", thread: "is its threadIdx.x" },
  picture: ({ n, threads, element, blocks }) => [
    cells("A row for each block and a column for each thread, with the index that it works out.", blocks, threads, (block, thread) => {
      const index = block * threads + thread;
      return { text: index, tone: index === element ? "b" : index < n ? "a" : "bad" };
    }, 2.2),
    note(`Threads from ${n} on run the kernel like the rest. Only a bounds check keeps them out of other arrays.`),
  ],
});
