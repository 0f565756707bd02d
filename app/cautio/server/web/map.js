// The safest first action, and its guarantee, over a grid of initial states.
import { job } from "./api.js";
import { $, outwards } from "./dom.js";
import { axis, clipped, COLOURS, draw, plain } from "./plots.js";

const CELLS = 20;

export async function showMap({ dataset, sample, question, horizon }, axes, activity) {
  const { initial_state, ...assumed } = question;
  const ticks = axes.map((i, side) => {
    const values = sample.map(({ state }) => state[i]);
    const low = Math.max(Math.min(...values), question.region?.low[i] ?? -Infinity);
    const high = Math.min(Math.max(...values), question.region?.high[i] ?? Infinity);
    return side && axes[0] === i ? [0] : Array.from({ length: CELLS }, (_, k) => low + ((k + 0.5) / CELLS) * (high - low));
  });
  const [x, y] = ticks;
  const initial_states = y.flatMap((up) => x.map((across) => initial_state.with(axes[1], up).with(axes[0], across)));
  for (const id of ["first-actions", "guarantees"]) Plotly.purge(id);
  $("map-caption").textContent = "";
  const { results } = await job("best-sequence/batch", { ...assumed, horizon, initial_states, allow_missing: true }, activity);
  const [bounded, chosen] = [results.filter(Boolean), results.filter((r) => r?.actions)];
  if (!bounded.length) throw new Error(`From no cell is a sequence of ${horizon} steps proved to stay in the region. Shorten the horizon.`);

  const others = dataset.coordinates.length > 2 ? ", with the other coordinates as in the form" : "";
  $("map-caption").textContent = `The safest sequence of ${horizon} steps from ${results.length} initial states${others}. Each cell is proved at its centre.`;
  const remarks = [
    [results.length - bounded.length, "are blank: no sequence is proved to stay in the region from there."],
    [bounded.length - chosen.length, "have no first action: there it cannot tell the sequences apart."],
    [bounded.filter((r) => r.steps_on_range).length, "rest on the declared reward range alone for some steps."],
  ];
  for (const [cells, remark] of remarks) if (cells) $("map-caption").append(` ${cells} of them ${remark}`);
  const label = (r) => `${r.actions?.[0] ?? "Cannot tell"}: at least ${outwards(r.lower_bound, -1)}${r.steps_on_range ? `, with ${r.steps_on_range} of ${horizon} steps on the range` : ""}`;
  const grid = (cell) => y.map((_, row) => results.slice(row * x.length, (row + 1) * x.length).map((r) => r && cell(r)));
  const cells = { type: "heatmap", x, y, hoverinfo: "x+y+text", hoverongaps: false, text: grid((r) => plain(label(r))) };
  const layout = () => ({
    height: y.length > 1 ? 400 : 200, margin: { l: 10, r: 10, t: 56, b: 10 },
    xaxis: axis(dataset.coordinates[axes[0]]), yaxis: y.length > 1 ? axis(dataset.coordinates[axes[1]]) : { visible: false },
  });
  const byAction = [...new Set(chosen.map(({ actions }) => actions[0]))].map((action) => {
    const colour = COLOURS[dataset.actions.findIndex((entry) => entry.action === action) % COLOURS.length];
    const z = grid(({ actions }) => (actions?.[0] === action ? 1 : null));
    return { ...cells, z, name: plain(clipped(String(action), 24)), colorscale: [[0, colour], [1, colour]], showscale: false, showlegend: true };
  });
  const title = (text) => ({ text, x: 0, xref: "paper", y: 1, yanchor: "top", pad: { t: 6 }, font: { size: 14 } });
  await draw("first-actions", byAction, { ...layout(), showlegend: true, title: title("First action") });
  // A few cells that fall back on the reward range would otherwise take up the whole scale.
  const sorted = bounded.map((r) => r.lower_bound).sort((a, b) => a - b);
  const [zmax, lowerQuarter] = [sorted.at(-1), sorted[sorted.length >> 2]];
  const zmin = Math.max(sorted[0], zmax - 2.5 * (zmax - lowerQuarter));
  if (zmin > sorted[0]) $("map-caption").append(` The darkest cells go beyond the scale, down to ${outwards(sorted[0], -1)}.`);
  const guarantees = { ...cells, zmin, zmax, z: grid((r) => r.lower_bound), colorscale: "Viridis", colorbar: { thickness: 12, outlinewidth: 0 } };
  await draw("guarantees", [guarantees], { ...layout(), title: title("Guaranteed return") });
}
