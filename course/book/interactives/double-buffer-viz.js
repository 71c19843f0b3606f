import { cells, interactive, note, range, whole } from "./kit.js";

// A copy needs a free buffer and the bus, and lands `latency` after it is sent. Multiplying frees its buffer.
function schedule({ copy, latency, multiply, buffers, passes }) {
  const done = [];
  for (const pass of range(passes)) {
    const sent = Math.max(done[pass - 1]?.copied ?? 0, done[pass - buffers]?.end ?? 0);
    const landed = sent + copy + latency, start = Math.max(landed, done[pass - 1]?.end ?? 0);
    done.push({ sent, copied: sent + copy, landed, start, end: start + multiply });
  }
  return done;
}

export default interactive({
  title: "A model of a pipeline",
  controls: {
    buffers: whole("Buffers", 2, 1, 4), passes: whole("Passes", 5, 1, 8),
    copy: whole("Ticks to copy", 2, 1, 6), latency: whole("Further ticks to land", 0, 0, 6), multiply: whole("Ticks to multiply", 3, 1, 6),
  },
  compute(values) {
    const done = schedule(values), total = done.at(-1).end;
    return { done, total, gain: schedule({ ...values, buffers: 1 }).at(-1).end / total, busy: (100 * values.passes * values.multiply) / total };
  },
  ask: () => "copies follow one another, and each needs a free buffer. How many ticks do all the passes take?",
  facts: { total: "ticks", gain: "times as fast as one buffer", busy: "% of the time multiplying" },
  picture: ({ done, total }) => [
    cells("A row for each pass: C is copying, hatched is on its way, M is multiplying.", done.length, total, (pass, tick) => {
      const { sent, copied, landed, start, end } = done[pass];
      if (tick >= start && tick < end) return { text: "M", tone: "c" };
      if (tick >= sent && tick < copied) return { text: "C", tone: "a" };
      return { tone: tick >= copied && tick < landed ? "idle" : "" };
    }),
    note("A third buffer gains nothing until copies take time to land. Try it."),
  ],
});
