import { choice, h, interactive, note, real, shown } from "./kit.js";
import cards from "./cards.json" with { type: "json" };

const place = (value, low, high) => Math.min(1, Math.max(0, Math.log(value / low) / Math.log(high / low)));
const x = (intensity) => 55 + 430 * place(intensity, 0.01, 10000);
const y = (tflops) => 215 - 195 * place(tflops, 0.001, 10000);

export default interactive({
  title: "A kernel under the roofline",
  controls: {
    card: choice("Card", Object.keys(cards), "H100"),
    units: choice("Arithmetic", ["FP32", "FP16 tensor cores"]),
    megabytes: real("Millions of bytes", 268, 0.001, 1e6),
    megaflops: real("Millions of FLOPs", 134, 0, 1e9),
    micros: real("Its time, µs", 400, 0.001, 1e7),
  },
  compute({ card, units, megabytes, megaflops, micros }) {
    const memory = cards[card].gb_per_s / 1000, peak = cards[card][units === "FP32" ? "fp32_tflops" : "fp16_tflops"];
    const least = Math.max(megabytes / memory, megaflops / peak);
    return { memory, peak, least, bandwidth: (1000 * megabytes) / micros, intensity: megaflops / megabytes, share: (100 * least) / micros };
  },
  given: ({ memory, peak }) => note(`The data sheet's roofs are ${shown(memory)} TB/s and ${shown(peak)} TFLOP/s.`),
  ask: () => "what is the least time, in microseconds, that this work could take? Within 20% counts.",
  tolerance: 0.2,
  facts: { least: "µs at the least", bandwidth: "GB/s effective", intensity: "FLOPs a byte", share: "% of the roof" },
  picture: ({ memory, peak, intensity, megaflops, micros, share }) => [
    h("svg", { viewBox: "0 0 510 260", role: "img", "aria-label": "The roofline, and the kernel's place under it" },
      [0.01, 1, 100, 10000].map((tick) => [
        h("line", { x1: x(tick), x2: x(tick), y1: 20, y2: 215, stroke: "gray", opacity: 0.3 }),
        h("line", { x1: 55, x2: 485, y1: y(tick), y2: y(tick), stroke: "gray", opacity: 0.3 }),
        h("text", { x: x(tick), y: 232, "text-anchor": "middle" }, shown(tick)),
        h("text", { x: 48, y: y(tick) + 4, "text-anchor": "end" }, shown(tick)),
      ]),
      h("text", { x: 270, y: 254, "text-anchor": "middle" }, "FLOPs a byte"),
      h("text", { x: 58, y: 13 }, "TFLOP/s"),
      h("polyline", { points: [0.01, peak / memory, 10000].map((i) => `${x(i)},${y(Math.min(peak, memory * i))}`).join(" "), fill: "none", stroke: "#3b8ee8", "stroke-width": 3 }),
      h("circle", { cx: x(intensity), cy: y(megaflops / micros), r: 6, fill: "#f0a01e" }),
    ),
    note(share > 100
      ? "That is above the roof. Either the data came from a cache, or the timing is wrong."
      : `The roofs meet at ${shown(peak / memory, 3)} FLOPs a byte, so ${intensity < peak / memory ? "memory" : "arithmetic"} bounds this work.`),
  ],
});
