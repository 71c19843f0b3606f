import { cells, choice, interactive, note, range, sum, whole } from "./kit.js";

const CONDITIONS = {
  "thread % n == 0": (thread, n) => thread % n === 0,
  "thread < n": (thread, n) => thread < n,
  "thread / n % 2 == 0": (thread, n) => Math.floor(thread / n) % 2 === 0,
};

export default interactive({
  title: "Two warps meet an if",
  controls: {
    condition: choice("Condition", Object.keys(CONDITIONS)),
    n: whole("n", 2, 1, 64),
    thenLength: whole("Instructions if true", 3, 1, 8),
    elseLength: whole("Instructions if false", 2, 0, 8),
  },
  compute({ condition, n, thenLength, elseLength }) {
    // A warp issues a side's instructions if any of its lanes takes that side.
    const warps = range(2).map((warp) => {
      const taken = range(32).map((lane) => CONDITIONS[condition](32 * warp + lane, n));
      const side = (which, length) => (taken.includes(which) ? range(length).map(() => ({ which, taken })) : []);
      return [...side(true, thenLength), ...side(false, elseLength)];
    });
    const steps = warps.flat();
    const working = sum(steps.map(({ which, taken }) => taken.filter((lane) => lane === which).length));
    return { warps, issued: steps.length, used: steps.length ? (100 * working) / (32 * steps.length) : 100 };
  },
  ask: () => "threads 0 to 63 reach the if. How many instructions do their two warps issue between them?",
  facts: { issued: "instructions issued", used: "% of the lanes at work" },
  picture: ({ warps }) => [
    warps.map((steps, warp) => cells(`Warp ${warp}: a row for each instruction, a column for each lane.`, steps.length, 32, (step, lane) => {
      const { which, taken } = steps[step];
      return taken[lane] === which ? { text: which ? "T" : "F", tone: which ? "a" : "b" } : { tone: "idle" };
    })),
    note("Hatched lanes wait. Find a condition that sends half of the threads each way and wastes nothing."),
  ],
});
