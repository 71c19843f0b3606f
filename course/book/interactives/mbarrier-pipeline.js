import { h, interactive, note, range, row, table, whole } from "./kit.js";

const TILES = 6, BYTES = 4096, CONSUMERS = 2, MOST_STEPS = TILES * (2 + CONSUMERS);

function mbarrier(name, count) {
  return { name, count, phase: 0, arrivals: count, bytes: 0 };
}

function signal(barrier, arrivals, bytes) {
  barrier.arrivals -= arrivals;
  barrier.bytes += bytes;
  if (!barrier.arrivals && !barrier.bytes) Object.assign(barrier, { phase: barrier.phase + 1, arrivals: barrier.count });
}

// Only the parity is compared, so on a new mbarrier phase -1 counts as ended.
const hasEnded = (barrier, phase) => (barrier.phase & 1) !== (phase & 1);

// One possible order of events: the producer goes first whenever it can, and a copy lands when nobody else can move.
function run({ stages, expected }) {
  const ring = range(stages).map((s) => ({ holds: "nothing", full: mbarrier(`full[${s}]`, 1), empty: mbarrier(`empty[${s}]`, expected) }));
  const events = [], used = range(CONSUMERS).map(() => 0), lap = (tile) => Math.floor(tile / stages), at = (tile) => ring[tile % stages];
  let sent = 0, landed = 0;
  function happen(text, stage, barrier, arrivals, bytes, holds = stage.holds) {
    const before = structuredClone(ring);
    signal(barrier, arrivals, bytes);
    stage.holds = holds;
    events.push({ text, before, after: structuredClone(ring), ...barrier });
  }
  while (Math.min(...used) < TILES) {
    const consumer = used.findIndex((tile) => tile < TILES && hasEnded(at(tile).full, lap(tile)));
    if (sent < TILES && hasEnded(at(sent).empty, lap(sent) - 1)) {
      const tile = sent++;
      happen(`the producer passes empty[${tile % stages}].wait(${lap(tile) - 1}), calls arrive_expect(${BYTES}) and starts to load tile ${tile}`, at(tile), at(tile).full, 1, BYTES, `tile ${tile}, in flight`);
      if (Math.min(...used) <= tile - stages) return { events, ending: `A race: this overwrites tile ${tile - stages}, which a consumer has yet to read.` };
    } else if (consumer >= 0) {
      const tile = used[consumer]++;
      happen(`consumer ${consumer} passes full[${tile % stages}].wait(${lap(tile)}), uses tile ${tile} and arrives`, at(tile), at(tile).empty, 1, 0);
    } else if (landed < sent) {
      const tile = landed++;
      happen(`the ${BYTES} bytes of tile ${tile} land`, at(tile), at(tile).full, 0, -BYTES, `tile ${tile}`);
    } else return { events, ending: "A deadlock: the producer waits for an arrival that never comes, and the consumers wait for the producer." };
  }
  return { events, ending: `All ${TILES} tiles have been used.` };
}

const shownRing = (ring) => table(["mbarrier", "Phase", "Arrivals to come", "Bytes to come", "Its stage holds"],
  ring.flatMap(({ holds, full, empty }) => [full, empty].map((each) => [each.name, each.phase, each.arrivals, each.bytes, each === full ? holds : ""])));

export default interactive({
  title: "A producer, two consumers, and the mbarriers between them",
  controls: { stages: whole("Stages", 2, 1, 3), expected: whole("Arrivals that empty expects", CONSUMERS, 1, 3), step: whole("Step", 1, 1, MOST_STEPS) },
  compute(values) {
    const { events, ending } = run(values), step = Math.min(values.step, events.length);
    return { ...events[step - 1], step, steps: events.length, ending };
  },
  given: ({ before, step, steps }, set) => [
    note(`Each stage is room for a tile. Its full mbarrier says that the tile has landed, and its empty one that the consumers have finished with it. Before step ${step} of ${steps}:`),
    shownRing(before),
    row([["Back", Math.max(step - 1, 1)], ["Next", Math.min(step + 1, steps)]].map(([text, to]) => h("button", { type: "button", onclick: () => set("step", to) }, text))),
  ],
  ask: ({ text, name }) => `${text}. Which phase is ${name} in afterwards?`,
  facts: { phase: "is its phase", arrivals: "arrivals to come", bytes: "bytes to come" },
  picture: ({ after, step, steps, ending }) => [
    shownRing(after),
    note(step === steps ? h("b", {}, ending) : "Let empty expect one arrival too few, or one too many, and step to the end."),
  ],
});
