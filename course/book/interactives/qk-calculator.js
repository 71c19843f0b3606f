import { bars, choice, demand, interactive, list, note, sum, table } from "./kit.js";

export default interactive({
  title: "One query looks at three keys",
  controls: {
    query: list("Query", "1, 0, 2, 1", 16),
    first: list("Key 0", "2, 1, 1, 2", 16), second: list("Key 1", "0, 3, 0, 1", 16), third: list("Key 2", "1, 0, -1, 3", 16),
    values: list("The three values", "10, 20, 30", 3),
    scaling: choice("Divide scores by", ["√dim", "nothing"]),
  },
  compute({ query, first, second, third, values, scaling }) {
    const keys = [first, second, third];
    demand(keys.every((key) => key.length === query.length), `Every key needs ${query.length} numbers, like the query.`);
    demand(values.length === 3, "There must be a value for each of the three keys.");
    const dots = keys.map((key) => sum(key.map((element, index) => element * query[index])));
    const scores = dots.map((dot) => dot / (scaling === "√dim" ? Math.sqrt(query.length) : 1));
    const powers = scores.map((score) => Math.exp(score - Math.max(...scores)));
    const weights = powers.map((power) => power / sum(powers));
    return { dots, scores, weights, score: scores[0], weight: weights[0], output: sum(weights.map((weight, key) => weight * values[key])) };
  },
  ask: ({ query }) => `the head size, dim, is ${query.length}. What is key 0's score?`,
  tolerance: 0.02,
  facts: { score: "is key 0's score", weight: "is its weight", output: "is the output" },
  picture: ({ dots, scores, weights, values }) => [
    table(["key", "q · k", "score", "weight", "weight × value"], dots.map((dot, key) => [key, dot, scores[key], weights[key], weights[key] * values[key]])),
    bars(weights.map((value, key) => ({ label: `key ${key}`, value })), 1),
    note("The output is a weighted mean of the values, so it always lies among them. Double the query, and watch the weights."),
  ],
});
