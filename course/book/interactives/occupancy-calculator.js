import { bars, cells, choice, interactive, note, whole } from "./kit.js";
import cards from "./cards.json" with { type: "json" };

const roundUp = (value, unit) => Math.ceil(value / unit) * unit;

export default interactive({
  title: "How many blocks fit on one SM?",
  controls: {
    card: choice("Card", Object.keys(cards).filter((name) => cards[name].arch >= 80), "H100"),
    threads: whole("Threads a block", 256, 1, 1024),
    registers: whole("Registers a thread", 64, 1, 255),
    shared: whole("Shared bytes a block", 16384, 0, 240_000),
  },
  compute({ card, threads, registers, shared }) {
    const sm = cards[card], perBlock = Math.ceil(threads / 32);
    const limits = {
      "block slots": sm.blocks,
      "warp slots": Math.floor(sm.warps / perBlock),
      registers: Math.floor((4 * Math.floor(16384 / roundUp(32 * registers, 256))) / perBlock),
      "shared memory": Math.floor((1024 * sm.shared_kb) / roundUp(shared + 1024, 128)),
    };
    const blocks = Math.min(...Object.values(limits));
    return { sm, perBlock, limits, blocks, occupancy: (100 * blocks * perBlock) / sm.warps };
  },
  given: ({ sm }) => note(`One SM has ${sm.blocks} block slots, ${sm.warps} warp slots, 65,536 registers and ${sm.shared_kb} KB of shared memory.`),
  ask: () => "how many of these blocks does the SM hold at once?",
  facts: { blocks: "blocks", occupancy: "% occupancy" },
  picture: ({ sm, perBlock, limits, blocks }) => [
    note(blocks ? "The blocks that each resource would allow. The scarcest decides." : "Not even one block fits, so the launch fails."),
    bars(Object.entries(limits).map(([label, value]) => ({ label, value, tone: value === blocks ? "b" : "a" })), sm.blocks),
    cells("The SM's warp slots, and the block in each.", sm.warps / 16, 16, (y, x) => {
      const block = Math.floor((16 * y + x) / perBlock);
      return block < blocks ? { text: block, tone: block % 2 ? "c" : "a" } : { tone: "idle" };
    }),
  ],
});
