// A policy as a table, and for a graph a way to walk through it.
import { count, element, table } from "./dom.js";

const MOST_ROWS = 200;

function some(headings, rows, toCells) {
  const shown = element("div", { class: "scroll", tabindex: 0 }, table(headings, rows.slice(0, MOST_ROWS).map(toCells)));
  const more = `The first ${MOST_ROWS} of ${count(rows.length)} rows. The download has them all.`;
  return rows.length > MOST_ROWS ? [shown, element("p", { class: "hint" }, more)] : [shown];
}

function graph({ observations, nodes }) {
  const cells = (node, i) => [String(i), node.action, ...observations.map((_, o) => String(node.next[o] ?? ""))];
  const listing = some(["Node", "Action", ...observations.map((name) => `After ${name}`)], nodes, cells);
  const now = element("p", { role: "status" });
  let current = 0;
  const choices = observations.map((name, o) => element("button", { onclick: () => go(nodes[current].next[o]) }, name));
  function go(node) {
    current = node;
    const isLast = nodes[node].next.length === 0;
    now.replaceChildren(`In node ${node}, do `, element("strong", {}, nodes[node].action), isLast ? ". That is the last step." : ". What do you then observe?");
    for (const choice of choices) choice.disabled = isLast;
    listing[0].querySelector("[aria-current]")?.removeAttribute("aria-current");
    listing[0].querySelector("tbody").children[node]?.setAttribute("aria-current", "step");
  }
  go(0);
  return [now, element("div", { class: "row" }, ...choices, element("button", { onclick: () => go(0) }, "Start again")), ...listing];
}

export function policyView(policy, model) {
  if (policy.kind === "table") {
    const heading = policy.choices.length > 1 ? "First action" : "Action";
    return some(["State", heading], policy.states, (state, i) => [state, policy.choices[0][i]]);
  }
  if (policy.kind === "graph") return graph(policy);
  return policy.agents.flatMap((own, i) => [element("h3", {}, `Agent ${model.agents[i].name}`), ...graph(own)]);
}
