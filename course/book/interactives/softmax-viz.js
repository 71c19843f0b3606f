import { choice, interactive, list, note, table } from "./kit.js";
import { roundFloat } from "./rounding.js";

const half = (x) => (Math.abs(x) >= 65520 ? x * Infinity : roundFloat(x, 10, -14));
const TYPES = { FP32: Math.fround, FP16: half };

export default interactive({
  title: "Softmax, rounded at every step",
  controls: {
    logits: list("Logits", "85, 88, 89, 91", 12),
    type: choice("Type", Object.keys(TYPES)),
    shift: choice("First subtract", ["nothing", "the maximum"]),
  },
  compute({ logits, type, shift }) {
    const round = TYPES[type], stored = logits.map(round);
    const shifted = stored.map((x) => round(x - (shift === "nothing" ? 0 : Math.max(...stored))));
    const powers = shifted.map((x) => round(Math.exp(x)));
    const total = powers.reduce((before, power) => round(before + power));
    const results = powers.map((power) => round(power / total));
    return { shifted, powers, total, results, broken: results.filter(Number.isNaN).length };
  },
  ask: () => "how many of the results are NaN?",
  facts: { broken: "results are NaN", total: "is the sum of the exponentials" },
  picture: ({ logits, shifted, powers, results }) => [
    table(["logit", "after subtracting", "exp", "÷ sum"], logits.map((x, index) => [x, shifted[index], powers[index], results[index]])),
    note("Inf ÷ Inf is NaN, and so is 0 ÷ 0. Can you get the second? Then subtract the maximum, and try to get either."),
  ],
});
