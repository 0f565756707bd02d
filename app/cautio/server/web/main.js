// The page's flow: a data set, a question, and the views of its answer.
import { perform, say, stop } from "./activity.js";
import { asCurl, call, job, Verbatim } from "./api.js";
import { showDataset, showDiagnostics } from "./data.js";
import { $, element, onRange, outwards, setOptions, spelt } from "./dom.js";
import { EXAMPLES } from "./examples.js";
import { download, onDrop, onFile } from "./files.js";
import { clearErrors, explain, fill, layOut, read, valueOf } from "./form.js";
import { showMap } from "./map.js";
import { showPlane } from "./plane.js";
import { showDecision, showIntervals } from "./ranking.js";
import { showSensitivity } from "./sensitivity.js";

const RANKED = 20;
// The data set with a sample of its rows, the file that it came from, and the last result.
let current = null;
let file = null;
let result = null;
// By view, the choices with which it was last drawn for this result.
let drawn = {};
// Whether the form has been edited since it was last sent.
let hasChanged = false;

function withoutResult() {
  for (const place of ["rank-activity", "view-activity", "proof-activity", "check-activity"]) stop(place);
  [result, $("results").hidden, $("welcome").hidden] = [null, true, false];
}

async function open(dataset, { signal }) {
  const { transitions: sample } = await call("GET", `datasets/${dataset.id}/rows`, undefined, signal);
  current = { dataset, sample };
  withoutResult();
  showDataset(dataset);
  layOut(dataset.coordinates);
  fill({ initial_state: sample[sample.length >> 1].state.map((x) => Number(x.toPrecision(4))) });
  setOptions($("across"), dataset.coordinates);
  setOptions($("up"), dataset.coordinates, Math.min(1, dataset.coordinates.length - 1));
  perform("diagnostics-activity", "Diagnosing the data", async (activity) => {
    showDiagnostics(await job("diagnostics", { dataset: dataset.id, time_limit: 60 }, activity));
  });
}

function upload(chosen, example) {
  [file, $("reread").disabled] = [example ? null : chosen, Boolean(example)];
  clearErrors();
  const send = async (activity) => {
    const form = new FormData();
    for (const input of example ? [] : $("reading").querySelectorAll("[name]")) {
      if (valueOf(input) !== null) form.set(input.name, JSON.stringify(valueOf(input)));
    }
    form.set("file", chosen);
    await open(await call("POST", "datasets", form, activity.signal), activity);
    listStored();
    if (example) {
      fill(example.question);
      rank();
    }
  };
  perform("data-activity", "Reading the file", send, (problem) => explain(problem));
}

async function listStored() {
  const { datasets } = await call("GET", "datasets");
  $("stored-label").hidden = !datasets.some(({ id }) => id !== current?.dataset.id);
  setOptions($("stored"), ["Choose…", ...datasets.map(({ name, created_at }) => `${name} (${created_at.slice(0, 10)})`)]);
  $("stored").onchange = () => {
    const dataset = datasets[$("stored").value - 1];
    if (!dataset) return;
    [file, $("reread").disabled] = [null, true];
    perform("data-activity", "Opening it", (activity) => open(dataset, activity));
  };
}

function rank() {
  clearErrors();
  const ask = async (activity) => {
    const { horizon = 2, ...fields } = read();
    hasChanged = false;
    const question = { dataset: current.dataset.id, ...fields };
    const request = { ...question, horizon, upper: true, top: RANKED };
    const answer = await job("best-sequence", request, activity);
    [result, drawn] = [{ ...current, question, horizon, request, answer }, {}];
    stop("proof-activity");
    [$("results").hidden, $("welcome").hidden, $("stale").hidden, $("command").hidden] = [false, true, !hasChanged, true];
    showDecision(result);
    const rivals = answer.ranking.slice(1);
    const beaten = rivals.findIndex((rival) => rival.upper_bound < answer.lower_bound);
    setOptions($("baseline"), ["Every other sequence", ...rivals.map(({ actions }) => spelt(actions))], answer.proved_optimal ? 0 : beaten + 1);
    $("decision-title").focus();
    // With no choice there is nothing to rank or to defend, but other states may have one.
    for (const id of ["tab-ranking", "tab-sensitivity"]) $(id).hidden = !answer.actions;
    show(document.querySelector("[aria-selected=true]:not([hidden])") ?? $("tabs").querySelector(":not([hidden])"));
  };
  perform("rank-activity", "Searching", ask, (problem) => explain(problem, current.dataset));
}

const axes = () => [Number($("across").value), Number($("up").value)];
const baseline = () => ($("baseline").value > 0 ? result.answer.ranking[$("baseline").value].actions : undefined);
const VIEWS = {
  "tab-ranking": { label: "Asking the weaker methods", draw: (activity) => showIntervals(result, activity) },
  "tab-plane": { label: "Drawing", choices: axes, draw: () => showPlane(result, axes()) },
  "tab-map": { label: "Ranking from each cell", choices: axes, draw: (activity) => showMap(result, axes(), activity) },
  "tab-sensitivity": { label: "Multiplying the constants", choices: baseline, draw: (activity) => showSensitivity(result, baseline(), activity) },
};

function show(tab) {
  for (const other of $("tabs").children) {
    other.setAttribute("aria-selected", other === tab);
    other.tabIndex = other === tab ? 0 : -1;
    $(other.getAttribute("aria-controls")).hidden = other !== tab;
  }
  const view = VIEWS[tab.id];
  const choices = JSON.stringify([view.choices?.()]);
  $("axes").hidden = view.choices !== axes || current.dataset.coordinates.length < 2;
  stop("view-activity");
  if (drawn[tab.id] === choices) return dispatchEvent(new Event("resize"));
  delete drawn[tab.id];
  perform("view-activity", view.label, async (activity) => {
    await view.draw(activity);
    activity.signal.throwIfAborted();
    drawn[tab.id] = choices;
  });
}

function verify(place, certificateOf) {
  perform(place, "Checking in exact arithmetic", async (activity) => {
    const certificate = await certificateOf();
    const { valid, reason, claim, question } = await job("certificates/verify", { dataset: current.dataset.id, certificate }, activity);
    if (!valid) return say(place, "error", `Not valid. ${reason}`);
    const { actions, initial_state, ...assumed } = question;
    const bound = "lower_bound" in claim ? `at least ${outwards(claim.lower_bound, -1)}` : `at most ${outwards(claim.upper_bound, 1)}`;
    const regret = "regret" in claim ? ` No other sequence beats it by more than ${outwards(claim.regret, 1)}.` : "";
    const range = claim.steps_on_range ? ` ${onRange(claim.steps_on_range, actions.length, "That bound")}` : "";
    say(place, "success", `Valid: under its assumptions, ${spelt(actions)} from (${initial_state.join(", ")}) returns ${bound}.${regret}${range}`);
    const shown = element("details", {}, element("summary", {}, "What it assumes"), element("pre", { tabindex: 0 }, JSON.stringify(assumed)));
    // A file's assumptions may be any at all.
    shown.open = place === "check-activity";
    $(place).append(shown);
  });
}

for (const [name, example] of Object.entries(EXAMPLES)) {
  const load = () => upload(new File([example.text()], `${name.split(",")[0]} example`), example);
  $("examples").append(element("button", { type: "button", onclick: load }, name));
}
onFile($("file"), upload);
onFile($("certificate-file"), (chosen) =>
  verify("check-activity", async () => {
    const text = await chosen.text();
    const parsed = await new Response(text).json().catch(() => Promise.reject(new Error("The file is not JSON.")));
    if (parsed?.certificate) throw new Error("This is a whole answer. Give the certificate alone, or use the command cautio verify.");
    return new Verbatim(text);
  }),
);
$("reread").onclick = () => upload(file);
onDrop(upload);
$("question").oninput = () => {
  [hasChanged, $("stale").hidden] = [true, false];
};
$("question").onsubmit = (event) => {
  event.preventDefault();
  rank();
};
for (const tab of $("tabs").children) tab.onclick = () => show(tab);
$("tabs").onkeydown = (event) => {
  const tabs = [...$("tabs").children].filter((tab) => !tab.hidden);
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!move) return;
  const tab = tabs.at((tabs.indexOf(event.target) + move) % tabs.length);
  tab.focus();
  show(tab);
};
for (const id of ["across", "up", "baseline"]) $(id).onchange = () => show(document.querySelector("[aria-selected=true]"));
$("verify").onclick = () => verify("proof-activity", () => result.answer.certificate);
$("download").onclick = () => download("certificate.json", result.answer.certificate);
$("curl").onclick = async () => {
  [$("command").textContent, $("command").hidden] = [asCurl("best-sequence", result.request), false];
  // Only a secure page has a clipboard, so the command is shown too.
  const isCopied = await navigator.clipboard?.writeText($("command").textContent).then(() => true, () => false);
  say("proof-activity", isCopied ? "success" : "notice", isCopied ? "Copied." : "Copy the command below.");
};
listStored().catch((error) => say("data-activity", "error", error.message));
