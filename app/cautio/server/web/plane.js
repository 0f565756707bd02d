// The state plane: the log, the rows that the proof cites, the enclosures and the worst trajectory.
import { $, outwards, short, table } from "./dom.js";
import { ACCENT, around, axis, draw, plain } from "./plots.js";

/** A ball within a box, seen along two coordinates. */
function outline({ centre, low, high, radius }, scale, axes) {
  return Array.from({ length: 97 }, (_, k) => {
    const turn = [Math.cos((k * Math.PI) / 48), Math.sin((k * Math.PI) / 48)];
    return axes.map((i, side) => Math.min(Math.max(centre[i] + radius * (scale?.[i] ?? 1) * turn[side], low[i]), high[i]));
  });
}

export async function showPlane({ dataset, sample, question, answer }, axes) {
  // With one coordinate, the picture is that coordinate over time.
  const isTimeline = axes[0] === axes[1];
  const points = (states) => (isTimeline ? { x: states.map((_, t) => t), y: states.map((x) => x[axes[1]]) } : { x: states.map((x) => x[axes[0]]), y: states.map((x) => x[axes[1]]) });
  const rows = (name, transitions, marker) => ({
    name, mode: "markers", marker, ...points(transitions.map((t) => t.state)), ...(isTimeline && { x: transitions.map(() => -0.5) }),
    text: transitions.map((t) => plain(`row ${t.row}: ${t.action}`)), hoverinfo: "text",
  });
  const enclosures = answer.steps.map((step) => step.enclosure).filter(Boolean);
  const edges = enclosures.flatMap((enclosure, t) => {
    const edge = outline(enclosure, question.scale, axes);
    return [...(isTimeline ? edge.map(([, y], k) => [t + 0.1 * Math.cos((k * Math.PI) / 48), y]) : edge), [null, null]];
  });
  const path = answer.witness?.states ?? enclosures.map(({ centre }) => centre);
  const traces = [
    rows(sample.length < dataset.rows ? `${sample.length} of the logged states` : "Logged states", sample, { color: "#b9c1cc", size: sample.length > 500 ? 3.5 : 6 }),
    { name: "Enclosures", mode: "lines", x: edges.map(([x]) => x), y: edges.map(([, y]) => y), fill: "toself", fillcolor: "#0b5cad22", line: { color: ACCENT, width: 1.5 }, hoverinfo: "skip" },
    rows("Cited by the certificate", answer.certificate.transitions, { color: "#e69f00", size: 7, line: { color: "#7a5200", width: 1 } }),
    {
      name: answer.witness ? "Worst trajectory" : "Centres of the enclosures", mode: "lines+markers+text", ...points(path), text: path.map((_, t) => `<b>${t}</b>`),
      textposition: "top right", line: { color: "#b3261e", width: 1.5 }, marker: { size: answer.witness ? 7 : 3 }, hoverinfo: "x+y",
    },
  ];
  const names = axes.map((i) => dataset.coordinates[i]);
  const reach = (i) => ($("zoom-plane").checked ? { range: around(enclosures.flatMap(({ low, high }) => [low[i], high[i]])) } : {});
  $("zoom-plane").onchange = () =>
    draw("plane", traces, { height: 460, xaxis: isTimeline ? axis("step", { dtick: 1 }) : axis(names[0], reach(axes[0])), yaxis: axis(names[1], reach(axes[1])) });
  await $("zoom-plane").onchange();

  const shown = [...new Set(axes)];
  const span = (enclosure, i) => (enclosure ? [...new Set([outwards(enclosure.low[i], -1), outwards(enclosure.high[i], 1)])].join(" to ") : "unknown");
  const body = answer.steps.map((step, t) => [t, String(step.action), ...shown.map((i) => span(step.enclosure, i)), short(step.contribution) + (step.on_range ? " (range)" : "")]);
  $("steps").replaceChildren(table(["Step", "Action", ...shown.map((i) => dataset.coordinates[i]), "Share of the bound"], body));
}
