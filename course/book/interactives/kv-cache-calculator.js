import { bars, choice, interactive, note, real, shown, whole } from "./kit.js";
import cards from "./cards.json" with { type: "json" };

const BYTES = { FP16: 2, FP8: 1, NVFP4: 9 / 16 }; // an element, with NVFP4's group scales
const GIB = 2 ** 30;

export default interactive({
  title: "How many conversations fit?",
  controls: {
    card: choice("Card", Object.keys(cards), "H100"),
    weights: real("Weights, GiB", 15, 0, 1000),
    layers: whole("Layers", 32, 1, 256), heads: whole("KV heads", 8, 1, 256), size: choice("Head size", [64, 128, 256], 128),
    tokens: whole("Tokens each", 8192, 1, 10_000_000),
    keys: choice("Keys in", Object.keys(BYTES)), values: choice("Values in", Object.keys(BYTES)),
  },
  compute({ card, weights, layers, heads, size, tokens, keys, values }) {
    const perToken = layers * heads * size * (BYTES[keys] + BYTES[values]), each = (perToken * tokens) / GIB;
    const fit = Math.max(0, Math.floor((cards[card].memory_gb - weights) / each));
    return { each, fit, perToken, pace: (fit * cards[card].gb_per_s * 1e9) / ((weights + fit * each) * GIB) || 0 };
  },
  ask: () => "how many GiB does one conversation's cache take? Within 10% counts.",
  tolerance: 0.1,
  facts: { each: "GiB each", perToken: "bytes a token", fit: "conversations fit", pace: "tokens a second at most, over all of them" },
  picture: ({ card, weights, each, fit }) => [
    bars([["the card", cards[card].memory_gb, "idle"], ["weights", weights, "b"], ["caches", fit * each, "a"]].map(([label, value, tone]) => ({ label, value, tone, text: `${shown(value, 3)} GiB` }))),
    note("Each step reads the weights once and every cache once, and gives each conversation one token. This bound leaves out activations and arithmetic."),
  ],
});
