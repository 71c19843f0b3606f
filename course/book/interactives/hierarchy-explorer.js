import { cells, choice, demand, interactive, note, whole } from "./kit.js";
import cards from "./cards.json" with { type: "json" };

export default interactive({
  title: "From a launch to SMs, warps and lanes",
  controls: {
    card: choice("Card", Object.keys(cards), "H100"),
    blocks: whole("Blocks", 40, 1, 1_000_000),
    threads: whole("Threads a block", 100, 1, 1024),
    thread: whole("Follow threadIdx.x", 70, 0, 1023),
  },
  compute({ card, blocks, threads, thread }) {
    demand(thread < threads, `A block of ${threads} threads numbers them from 0 to ${threads - 1}.`);
    const perBlock = Math.ceil(threads / 32);
    const busy = Math.min(blocks, cards[card].sms);
    return { perBlock, warps: blocks * perBlock, idle: blocks * (32 * perBlock - threads), busy };
  },
  ask: () => "how many warps does the whole launch have?",
  facts: { warps: "warps", idle: "lanes with no thread", busy: "SMs with work" },
  picture: ({ card, blocks, threads, thread, perBlock }) => [
    cells("One block. Each row is a warp; hatched lanes have no thread.", perBlock, 32, (warp, lane) => {
      const index = 32 * warp + lane;
      return { tone: index === thread ? "b" : index < threads ? "a" : "idle" };
    }),
    note(`Thread ${thread} is lane ${thread % 32} of warp ${Math.floor(thread / 32)}. A warp never spans two blocks.`),
    cells(`The ${cards[card].sms} SMs, and the blocks that each gets if they are dealt out evenly.`, Math.ceil(cards[card].sms / 16), 16, (y, x) => {
      const sm = 16 * y + x, share = Math.ceil((blocks - sm) / cards[card].sms);
      if (sm >= cards[card].sms) return { tone: "idle" };
      return { text: share > 0 ? share : "", tone: share > 0 ? "c" : "" };
    }, 3),
  ],
});
