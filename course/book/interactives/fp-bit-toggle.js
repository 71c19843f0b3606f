import { choice, h, interactive, note, range, shown, whole } from "./kit.js";

// Exponent bits, mantissa bits, and which codes are not numbers.
const FORMATS = {
  E4M3: [4, 3, "last code"], E5M2: [5, 2, "last exponent"], E2M1: [2, 1, "none"],
  FP16: [5, 10, "last exponent"], BF16: [8, 7, "last exponent"], FP32: [8, 23, "last exponent"],
};

export default interactive({
  title: "A float, bit by bit",
  controls: { format: choice("Format", Object.keys(FORMATS)), code: whole("Code (its low bits count)", 0b01001010, 0, 2 ** 32 - 1) },
  compute({ format, code }) {
    const [e, m, special] = FORMATS[format], field = (low, bits) => Math.floor(code / 2 ** low) % 2 ** bits;
    const [sign, exponent, mantissa] = [field(e + m, 1) ? -1 : 1, field(m, e), field(0, m)], bias = 2 ** (e - 1) - 1;
    const power = Math.max(exponent, 1) - bias, step = 2 ** (power - m);
    let value = sign * ((exponent ? 2 ** m : 0) + mantissa) * step;
    if (exponent === 2 ** e - 1 && special === "last exponent") value = mantissa ? NaN : sign * Infinity;
    if (exponent === 2 ** e - 1 && special === "last code" && mantissa === 2 ** m - 1) value = NaN;
    return { e, m, bias, sign, exponent, mantissa, power, value, step: Number.isFinite(value) ? step : NaN, low: field(0, 1 + e + m) };
  },
  given: ({ e, m, bias, low }, set) => [
    h("div", { class: "kci-bits" }, range(1 + e + m).reverse().map((bit) => {
      const on = Math.floor(low / 2 ** bit) % 2, [part, tone] = bit === e + m ? ["sign", "b"] : bit >= m ? ["exponent", "a"] : ["mantissa", "c"];
      const flip = () => set("code", low + (on ? -1 : 1) * 2 ** bit);
      return h("button", { type: "button", class: `kci-${tone}`, "aria-label": `bit ${bit}, ${part}`, "aria-pressed": `${on === 1}`, onclick: flip }, `${on}`);
    })),
    note(`Press a bit to flip it. There is a sign, ${e} of exponent with a bias of ${bias}, and ${m} of mantissa.`),
  ],
  ask: () => "what number is this? You can also answer Inf or NaN.",
  tolerance: 0.002,
  digits: 9,
  facts: { value: "is its value", step: "between values of this exponent" },
  picture: ({ m, bias, sign, exponent, mantissa, power, value }) => note(Number.isFinite(value)
    ? `${sign < 0 ? "−" : "+"}(${exponent ? 1 : 0} + ${shown(mantissa)}/${shown(2 ** m)}) × 2^${power}. ${exponent ? `The power is ${exponent} − ${bias}.` : "An exponent field of 0 marks a subnormal: no leading 1, and the power of the field 1."}`
    : "This format keeps that code for something other than a finite number."),
});
