// The bounds as the constants are multiplied, against a rival's best case.
import { job } from "./api.js";
import { $, onRange, spelt } from "./dom.js";
import { ACCENT, axis, clipped, draw, GOOD, plain } from "./plots.js";

export async function showSensitivity({ question, answer }, baseline, activity) {
  $("robustness").textContent = "";
  Plotly.purge("curve");
  const found = await job("sensitivity", { ...question, actions: answer.actions, baseline }, activity);
  const [ours, theirs] = [answer.actions, baseline ?? ["every other sequence"]].map(spelt);
  let verdict = `${ours} stays proved better than ${theirs} with constants up to ${found.proved_up_to} times as large.`;
  if (found.proved_up_to === null) verdict = `Even under the declared constants, ${ours} is not proved better than ${theirs}.`;
  else if (found.fails_at === null && found.complete) verdict = `No factor up to a million lets ${baseline ? theirs : "another sequence"} beat ${ours}.`;
  if (found.steps_on_range) verdict += ` ${onRange(found.steps_on_range, answer.actions.length, "The comparison")}`;
  $("robustness").textContent = verdict;

  const x = found.curve.map(({ factor }) => factor);
  const line = (name, field, style, more = {}) => ({ name, x, y: found.curve.map((point) => point[field]), mode: "lines+markers", line: style, marker: { size: 5 }, ...more });
  const traces = [
    line("Guarantee", "lower_bound", { color: ACCENT, width: 2.5 }),
    line("Its best case", "upper_bound", { color: "#8fb6de", width: 1 }, { fill: "tonexty", fillcolor: "#0b5cad14" }),
    line(plain(`Best case of ${clipped(theirs, 30)}`), "rival", { color: "#d55e00", width: 2, dash: "dash" }),
  ];
  const proved = { type: "rect", x0: 1, x1: Math.min(found.proved_up_to, x.at(-1)), yref: "paper", y0: 0, y1: 1, fillcolor: GOOD, opacity: 0.1, line: { width: 0 }, name: "Proved", showlegend: true };
  const xaxis = axis(question.reward_range ? "Factor on all constants and the range's width" : "Factor on all constants", { type: "log", tickvals: [1, 1.5, 2, 3, 5, 10] });
  await draw("curve", traces, { xaxis, yaxis: axis("Return"), shapes: found.proved_up_to ? [proved] : [] });
}
