import { choice, interactive, list, note, sum, table } from "./kit.js";
import { roundEven, roundFloat } from "./rounding.js";

// Each gives the scale, the zero point, the range of its levels and how it rounds to one.
const symmetric = (top, round) => (low, high) => [Math.max(-low, high) / top, 0, -top, top, round];
const SCHEMES = {
  "INT4, symmetric": symmetric(7, roundEven),
  "4 bits with a zero point": (low, high) => [(high - low) / 15, roundEven((-15 * low) / (high - low)) || 0, 0, 15, roundEven],
  "E2M1 with an exact scale": symmetric(6, (x) => roundFloat(x, 1, 0)),
  "INT8, symmetric": symmetric(127, roundEven),
};

export default interactive({
  title: "One group, one scale",
  controls: { values: list("Values", "0.1, -0.3, 0.4, 0.7, -1.2, 0.2, 7", 16), scheme: choice("Scheme", Object.keys(SCHEMES)) },
  compute({ values, scheme }) {
    const [step, zero, least, most, round] = SCHEMES[scheme](Math.min(0, ...values), Math.max(0, ...values)), scale = step || 1;
    const levels = values.map((x) => Math.min(most, Math.max(least, round(x / scale) + zero)));
    const restored = levels.map((level) => (level - zero) * scale);
    const error = 100 * Math.sqrt(sum(values.map((x, index) => (x - restored[index]) ** 2)) / (sum(values.map((x) => x * x)) || 1));
    return { scale, zero, levels, restored, error, lost: values.filter((x, index) => x !== 0 && restored[index] === 0).length };
  },
  ask: () => "the scale is chosen so that the levels just cover the values. How many values are rounded to zero?",
  facts: { lost: "rounded to zero", scale: "is the scale", zero: "is the zero point", error: "% error, by length" },
  picture: ({ values, levels, restored }) => [
    table(["value", "level", "restored", "error"], values.map((x, index) => [x, levels[index], restored[index], Number((restored[index] - x).toFixed(10))])),
    note("One outlier sets the step for all. Remove it, or try E2M1, whose levels are closer together near zero."),
  ],
});
