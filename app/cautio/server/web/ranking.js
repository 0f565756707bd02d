// The decision in words, and each sequence's interval by method.
import { call } from "./api.js";
import { $, element, onRange, outwards, spelt, table } from "./dom.js";
import { ACCENT, around, axis, clipped, draw, GOOD, plain } from "./plots.js";

const DRAWN = 6;
const WEAKER = { cgrl: ["CGRL", "#c3cad4"], "trust-region": ["Trust region", "#8792a1"], lagrangian: ["Lagrangian", "#e69f00"] };

export function showDecision({ dataset, question, answer }) {
  const strong = (text) => element("strong", {}, text);
  const sides = [[answer.steps_on_range, "The lower bound"], [answer.upper_steps_on_range, "The upper bound"]].filter(([steps]) => steps);
  $("on-range").textContent = sides.map(([steps, subject]) => onRange(steps, answer.steps.length, subject)).join(" ");
  $("on-range").hidden = !sides.length;
  if (answer.verdict === "cannot_tell") {
    $("headline").replaceChildren(strong("Cannot tell."), " No step that could tell the sequences apart is proved.");
    $("standing").textContent = "Log transitions where the sequences go and widen the region, or shorten the horizon. The certificate and the states are those of an arbitrary sequence.";
    return;
  }
  $("headline").replaceChildren(strong(spelt(answer.actions)), " returns at least ", strong(outwards(answer.lower_bound, -1)), ` and at most ${outwards(answer.upper_bound, 1)}.`);
  let standing = `No other sequence can beat it by more than ${outwards(answer.regret, 1)}.`;
  if (answer.regret === null) {
    const unseen = dataset.actions.filter(({ rows }) => rows === 0).map(({ action }) => action);
    standing = "How far another sequence could beat it is not known.";
    if (unseen.length) standing += ` No bound covers ${unseen.join(", ")}, which never leads to a next state.`;
  }
  if (answer.proved_optimal) standing = "It is proved that no other sequence does better.";
  if (!answer.search.proved_best) standing += " The search was cut short, so another may have a higher guarantee.";
  $("standing").textContent = `${standing} This holds from (${question.initial_state.join(", ")}) if the assumptions do.`;
  const rows = answer.ranking.map((entry) => [entry.rank, spelt(entry.actions), outwards(entry.lower_bound, -1), outwards(entry.upper_bound, 1)]);
  $("ranking").replaceChildren(table(["Rank", "Sequence", "At least", "At most"], rows));
}

/** On at most two lines, so that a narrow screen has room for the bars. */
function wrapped(text) {
  const width = innerWidth < 600 ? 15 : 40;
  const cut = text.length > width ? text.lastIndexOf(" ", width) : -1;
  const lines = cut > 0 ? [text.slice(0, cut), text.slice(cut + 1)] : [text];
  return lines.map((line) => plain(clipped(line, width + 1))).join("<br>");
}

export async function showIntervals({ question, answer }, { signal, report }) {
  const entries = answer.ranking.slice(0, DRAWN);
  const bars = (name, colour, offset, found) => ({
    name, type: "bar", orientation: "h", width: 0.13, offset: offset - 0.065, marker: { color: colour, line: { color: colour, width: 1.5 } },
    y: found.map((_, i) => i), base: found.map((f) => f?.lower_bound), x: found.map((f) => f && f.upper_bound - f.lower_bound),
    text: found.map((f) => f && `${outwards(f.lower_bound, -1)} to ${outwards(f.upper_bound, 1)}`), textposition: "none", hoverinfo: "text+name",
  });
  const traces = [bars("Tightest", ACCENT, 0.27, entries)];
  const endsOf = (found) => found.filter(Boolean).flatMap((f) => [f.lower_bound, f.upper_bound]);
  const ends = [endsOf(entries)];
  const mark = answer.proved_optimal ? "★ proved best" : "★ safest";
  const labels = entries.map(({ actions }, i) => wrapped(spelt(actions)) + (i ? "" : `<br><b style="color:${GOOD}">${mark}</b>`));
  const redraw = () =>
    draw("intervals", [...traces], {
      height: 110 + 54 * entries.length, barmode: "overlay", showlegend: true,
      xaxis: axis("Return", { range: around(ends.slice(0, $("zoom-ranking").checked ? 1 : undefined).flat()) }),
      yaxis: axis("", { tickvals: entries.map((_, i) => i), ticktext: labels, range: [entries.length - 0.5, -0.5], showgrid: false, fixedrange: true, ticklabelstandoff: 6 }),
      shapes: [{ type: "line", x0: answer.lower_bound, x1: answer.lower_bound, yref: "paper", y0: 0, y1: 1, line: { color: GOOD, width: 1.5, dash: "dash" } }],
    });
  $("zoom-ranking").onchange = redraw;
  await redraw();
  for (const [position, [method, [name, colour]]] of Object.entries(WEAKER).reverse().entries()) {
    const found = [];
    for (const { actions } of entries) {
      // A weaker method may fail to keep the state in the region, or run out of time. It then has no bar.
      found.push(await call("POST", `bounds/${method}`, { ...question, actions, upper: true, time_limit: 2 }, signal).catch(() => null));
      signal.throwIfAborted();
      report({ progress: (position + found.length / entries.length) / 3 });
    }
    ends.push(endsOf(found));
    traces.push(bars(name, colour, 0.09 - 0.18 * position, found));
    await redraw();
  }
}
