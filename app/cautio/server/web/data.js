// What is known of a data set before any assumption: its columns and its diagnostics.
import { $, count, element, outwards, table } from "./dom.js";
import { fill } from "./form.js";

const PROPOSED = ["scale", "region", "max_distance_to_data", "reward_range", "episodes_end", "lipschitz", "curvature", "disturbance", "by_action"];

export function showDataset(dataset) {
  const actions = dataset.actions.slice(0, 6).map(({ action }) => action).join(", ") + (dataset.actions.length > 6 ? ", …" : "");
  const ends = dataset.terminal_rows ? `, and ${count(dataset.terminal_rows)} terminal rows` : "";
  $("summary").replaceChildren(element("strong", {}, dataset.name), `: ${count(dataset.rows)} transitions${ends}. Actions: ${actions}.`);
  $("columns").replaceChildren(table(["Column", "Read as"], dataset.columns.map(({ name, role }) => [name, role.replace("_", " ")])));
  $("diagnostics").replaceChildren();
  for (const id of ["dataset", "assuming", "checking"]) $(id).hidden = false;
}

export function showDiagnostics({ dynamics, reward, proposal, no_proposal }) {
  const least = (found) => (found ? (found.smallest_constant === null ? "none fits" : outwards(found.smallest_constant, 1)) : "unknown");
  const lines = [element("p", {}, `The data allow Lipschitz constants no lower than ${least(dynamics)} for the next state and ${least(reward)} for the reward, unscaled.`)];
  const notes = [...(proposal?.notes ?? [])];
  for (const [name, found] of [["next state", dynamics], ["reward", reward]]) {
    if (found?.conflicting_duplicates) notes.push(`${count(found.conflicting_duplicates)} rows repeat a state with another ${name}. That needs a tolerance or a disturbance.`);
    if (found?.suggests_jump) notes.push(`The constant of the ${name} keeps growing with the rows, which suggests a jump or noise.`);
  }
  if (proposal) {
    const { misses, trials, held_out } = proposal.back_test;
    const use = () => {
      // Only the user knows whether episodes end, so a proposal that is silent keeps their answer.
      const names = PROPOSED.filter((name) => name !== "episodes_end" || name in proposal.assumptions);
      fill(Object.fromEntries(names.map((name) => [name, proposal.assumptions[name]])));
      // Some of it lands here, and no assumption may be out of sight.
      $("more").open = true;
    };
    const tested = `On held-out ${held_out}, the proposal missed in ${misses} of ${trials} trials.`;
    const details = element("details", {}, element("summary", {}, "A proposal from the data"), element("p", {}, tested));
    details.append(...notes.map((note) => element("p", { class: "notice" }, note)), element("p", { class: "hint" }, proposal.caution));
    details.append(element("button", { type: "button", onclick: use }, "Use the proposal"));
    details.open = $("question").elements["lipschitz.dynamics"].value === "";
    lines.push(details);
  } else {
    lines.push(...notes.map((note) => element("p", { class: "notice" }, note)), element("p", { class: "hint" }, no_proposal));
  }
  $("diagnostics").replaceChildren(...lines);
}
