import { bars, cells, choice, interactive, note, shown, whole } from "./kit.js";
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
    const warpRegisters = roundUp(32 * registers, 256), blockBytes = roundUp(shared + 1024, 128);
    const warpsByRegisters = 4 * Math.floor(16384 / warpRegisters);
    const limits = {
      "block slots": sm.blocks,
      "warp slots": Math.floor(sm.warps / perBlock),
      registers: Math.floor(warpsByRegisters / perBlock),
      "shared memory": Math.floor((1024 * sm.shared_kb) / blockBytes),
    };
    const blocks = Math.min(...Object.values(limits));
    return { sm, perBlock, warpRegisters, warpsByRegisters, blockBytes, limits, blocks, occupancy: (100 * blocks * perBlock) / sm.warps };
  },
  given: ({ sm }) => [
    note(`One SM has ${sm.blocks} block slots, ${sm.warps} warp slots, 65,536 registers and ${sm.shared_kb} KB of shared memory, at 1,024 bytes a KB.`),
    note("The system reserves 1 KB of shared memory for each block, on top of its own, and rounds the total up to 128 bytes. A thread's registers are rounded up to a multiple of 8, and a warp takes all of its own from one quarter of the SM's."),
  ],
  ask: () => "how many of these blocks does the SM hold at once?",
  facts: { blocks: "blocks", occupancy: "% occupancy" },
  picture: ({ sm, shared, perBlock, warpRegisters, warpsByRegisters, blockBytes, limits, blocks }) => [
    note(blocks ? "The blocks that each resource would allow. The scarcest decides." : "Not even one block fits, so the launch fails."),
    bars(Object.entries(limits).map(([label, value]) => ({ label, value, tone: value === blocks ? "b" : "a" })), sm.blocks),
    note(`Warp slots: a block takes ${perBlock} of the ${sm.warps}, so ${limits["warp slots"]} fit.`),
    note(`Registers: a warp takes 32 × ${warpRegisters / 32} = ${shown(warpRegisters)}. Each quarter's 16,384 hold ${warpsByRegisters / 4} warps, and the SM ${warpsByRegisters}, so ${limits.registers} fit.`),
    note(`Shared memory: ${shown(shared)} bytes and the reserved 1,024 take ${shown(blockBytes)} of the ${shown(1024 * sm.shared_kb)}, so ${limits["shared memory"]} fit.`),
    cells("The SM's warp slots, and the block in each.", sm.warps / 16, 16, (y, x) => {
      const block = Math.floor((16 * y + x) / perBlock);
      return block < blocks ? { text: block, tone: block % 2 ? "c" : "a" } : { tone: "idle" };
    }),
  ],
});
