// The page for models: upload one, watch the bounds close, and see the policy.
import { perform, say, stop } from "./activity.js";
import { call, job, Problem } from "./api.js";
import { $, count, element, outwards, short } from "./dom.js";
import { download, onDrop, onFile } from "./files.js";
import { MODELS } from "./model-examples.js";
import { ACCENT, GOOD, axis, draw } from "./plots.js";
import { policyView } from "./policy.js";

const KINDS = { mdp: "An MDP", pomdp: "A POMDP", "dec-pomdp": "A Dec-POMDP" };
const ENDINGS = {
  solved: "The bounds have met, to within the gap.",
  time_limit: "Time ran out. Both bounds hold, and more time would bring them closer.",
  size_limit: "The search reached its limit on memory. Both bounds hold.",
  reduced_accuracy: "The bounds stopped closing. Both hold.",
};
const fields = $("question").elements;
let model = null;
let answer = null;

function withoutResult() {
  for (const place of ["plan-activity", "simulate-activity"]) stop(place);
  for (const input of fields) input.removeAttribute("aria-invalid");
  [answer, $("bounds").hidden, $("result").hidden, $("welcome").hidden] = [null, true, true, false];
}

function describe({ kind, name, state_count, agents, costs_negated }) {
  const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
  const each = ({ actions, observations }) =>
    counted(actions.length, "action") + (observations.length ? ` and ${counted(observations.length, "observation")}` : "");
  const team = agents.length > 1 ? `${agents.length} agents, with ` : "";
  const costs = costs_negated ? " Its costs are shown as negative rewards." : "";
  return `${name}. ${KINDS[kind]} with ${counted(state_count, "state")}; ${team}${agents.map(each).join(", then ")}.${costs}`;
}

function upload(file, example) {
  withoutResult();
  [model, $("planning").hidden, $("summary").textContent] = [null, true, ""];
  perform("model-activity", "Reading the model", async ({ signal }) => {
    const form = new FormData();
    form.set("file", file);
    model = await call("POST", "models", form, signal);
    [$("summary").textContent, $("planning").hidden] = [describe(model), false];
    const needsHorizon = model.kind === "dec-pomdp" || (model.discount ?? 1) === 1;
    fields.horizon.value = example?.horizon ?? (needsHorizon ? "4" : "");
    [fields.discount.value, fields.discount.placeholder] = ["", model.discount ?? 1];
    if (example) plan();
  });
}

function read() {
  const given = [...fields].filter((input) => input.name && input.value.trim());
  const stray = given.find((input) => !Number.isFinite(Number(input.value)));
  if (stray) throw new Problem({ field: stray.name, detail: `“${stray.value}” is not a number.` });
  return Object.fromEntries(given.map((input) => [input.name, Number(input.value)]));
}

function showBounds(points, across, standing) {
  const { low, high } = points.at(-1);
  [$("bounds").hidden, $("welcome").hidden, $("standing").textContent] = [false, true, standing];
  $("headline").replaceChildren("The policy earns at least ", element("strong", {}, outwards(low, -1)), `. None earns more than ${outwards(high, 1)}.`);
  const line = (name, side, color, more) => ({
    name, x: points.map(({ x }) => x), y: points.map((point) => point[side]), mode: "lines+markers", line: { color }, ...more,
  });
  const lines = [line("No policy earns more", "high", ACCENT), line("The policy earns at least", "low", GOOD, { fill: "tonexty", fillcolor: "#0b5cad14" })];
  const whole = across === "Round" && points.length < 12 ? { dtick: 1 } : {};
  draw("closing", lines, { height: 300, xaxis: axis(across, whole), yaxis: axis("Expected return") });
}

function plan() {
  withoutResult();
  const ask = async ({ signal, report }) => {
    const [began, seen] = [performance.now(), []];
    const follow = (found) => {
      report(found);
      if (!found.best) return;
      seen.push({ x: (performance.now() - began) / 1000, low: found.best.lower_bound, high: found.best.limit });
      showBounds(seen, "Seconds", "Still improving.");
    };
    answer = await job(`models/${model.id}/plan`, read(), { signal, report: follow });
    const rounds = answer.progress.map((round, i) => ({ x: i + 1, low: round.lower_bound, high: round.upper_bound }));
    showBounds(rounds, "Round", ENDINGS[answer.status]);
    $("policy").replaceChildren(...policyView(answer.policy, model));
    $("result").hidden = false;
  };
  perform("plan-activity", "Planning", ask, (problem) => {
    fields[problem.field]?.setAttribute("aria-invalid", "true");
    return false;
  });
}

for (const [name, example] of Object.entries(MODELS)) {
  const open = () => upload(new File([example.text], name), example);
  $("examples").append(element("button", { type: "button", onclick: open }, name));
}
onFile($("file"), upload);
onDrop(upload);
$("question").onsubmit = (event) => {
  event.preventDefault();
  plan();
};
$("download").onclick = () => download("policy.json", answer.policy);
$("simulate").onclick = () =>
  perform("simulate-activity", "Simulating", async (activity) => {
    const { mean, low, high, episodes } = await job(`models/${model.id}/simulate`, { policy: answer.policy }, activity);
    say("simulate-activity", "success", `${count(episodes)} episodes returned ${short(mean)} on average (95% interval: ${short(low)} to ${short(high)}).`);
  });
