import { cells, choice, interactive, note, range, whole } from "./kit.js";

export default interactive({
  title: "One warp loads x[offset + stride * lane]",
  controls: {
    width: choice("Bytes an element", [1, 2, 4, 8, 16], 4),
    stride: whole("stride", 2, 0, 64),
    offset: whole("offset", 0, 0, 64),
  },
  compute({ width, stride, offset }) {
    const starts = range(32).map((lane) => (offset + stride * lane) * width);
    const touched = [...new Set(starts.map((start) => Math.floor(start / 32)))];
    const useful = new Set(starts).size * width;
    return { starts, touched, sectors: touched.length, fetched: 32 * touched.length, used: (100 * useful) / (32 * touched.length) };
  },
  ask: () => "x starts on a sector's boundary. How many 32-byte sectors does the load fetch?",
  facts: { sectors: "sectors", fetched: "bytes fetched", used: "% of them wanted" },
  picture: ({ width, starts, touched }) => [
    cells("A column for each sector that is fetched, with its elements and the lane that wants each.", 32 / width, touched.length, (slot, sector) => {
      const lane = starts.indexOf(32 * touched[sector] + slot * width);
      return lane < 0 ? { tone: "idle" } : { text: starts[0] === starts[31] ? "all" : lane, tone: "a" };
    }, 1.7),
    note("Hatched elements are fetched and thrown away. Try a stride of 1, and then an offset of 1."),
  ],
});
