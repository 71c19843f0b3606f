import { bars, choice, interactive, note, real, shown, whole } from "./kit.js";
import cards from "./cards.json" with { type: "json" };

const MIB = 2 ** 20; // a memory's size is a power of two, though data sheets write MB and GB

export default interactive({
  title: "Where does your array fit?",
  controls: {
    card: choice("Card", Object.keys(cards), "H100"),
    side: whole("Rows and columns", 4096, 1, 500_000),
    width: choice("Bytes an element", [0.5, 1, 2, 4], 4),
    latency: real("Assumed latency, ns", 500, 1, 5000),
  },
  compute({ card, side, width, latency }) {
    const { sms, shared_kb, l2_mb, memory_gb, gb_per_s } = cards[card], bytes = side * side * width;
    const tiers = {
      "one SM's shared memory": shared_kb * 1024,
      "one SM's registers": 65536 * 4,
      "all shared memory": sms * shared_kb * 1024,
      "L2 cache": l2_mb * MIB,
      "global memory": memory_gb * 1024 * MIB,
    };
    return { bytes, tiers, megabytes: bytes / 1e6, micros: bytes / gb_per_s / 1e3, inFlight: (gb_per_s * latency) / sms / 1024 };
  },
  given: ({ card }) => note(`The data sheet gives global memory ${shown(cards[card].gb_per_s)} GB/s.`),
  ask: () => "at that rate, how many microseconds does it take to read the matrix once? Within 20% counts.",
  tolerance: 0.2,
  facts: { micros: "µs to read it", megabytes: "MB in the matrix", inFlight: "KB under way from each SM, to keep up that rate" },
  picture: ({ bytes, tiers }) => [
    note("How much of the matrix each memory could hold."),
    bars(Object.entries(tiers).map(([label, size]) => ({
      label, value: size / bytes, text: size >= bytes ? "all of it" : `${shown((100 * size) / bytes, 2)}%`, tone: size >= bytes ? "c" : "b",
    })), 1),
  ],
});
