// Building the page. Text only ever goes in as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

export function table(headings, rows) {
  const row = ([first, ...rest]) =>
    element("tr", {}, element("th", { scope: "row" }, first), ...rest.map((cell) => element("td", {}, cell)));
  const head = element("tr", {}, ...headings.map((text) => element("th", { scope: "col" }, text)));
  return element("table", {}, element("thead", {}, head), element("tbody", {}, ...rows.map(row)));
}

export function setOptions(select, labels, chosen = 0) {
  select.replaceChildren(...labels.map((label, value) => element("option", { value }, label)));
  select.value = chosen;
}

export const short = (value) => (value === null ? "none" : String(Number(value.toPrecision(5))));

/** A bound in few digits, rounded so that it stays true: down for -1, and up for 1. */
export function outwards(value, direction) {
  if (value === null || value === undefined) return "unknown";
  const near = Number(value.toPrecision(5));
  const unit = 10 ** (Math.floor(Math.log10(Math.abs(value))) - 4);
  return short((near - value) * direction >= 0 ? near : near + direction * unit);
}

export const count = (value) => value.toLocaleString("en");
export const spelt = (actions) => actions.join(" → ");
export const onRange = (steps, horizon, subject) => `${subject} rests on the declared reward range alone for ${steps} of ${horizon} steps.`;
