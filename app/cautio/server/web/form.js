// The question's form. Each input is named by its field in the request, so errors find their place.
import { call, Problem } from "./api.js";
import { $, element, short, table } from "./dom.js";

const CONSTANTS = { lipschitz: "Lipschitz", curvature: "Curvature", tolerance: "Tolerance", disturbance: "Disturbance" };
const pathOf = (name) => name.split(/[.[\]]+/).filter(Boolean);
const fields = (root) => [...root.querySelectorAll("[name]")];

function grid(id, corner, rows, columns, nameOf) {
  const input = (row, column) =>
    element("input", { name: nameOf(row, column), inputmode: "decimal", "aria-label": `${rows[row]}: ${columns[column]}` });
  const body = Object.keys(rows).map((row) => [rows[row], ...Object.keys(columns).map((column) => input(row, column))]);
  $(id).replaceChildren(table([corner, ...Object.values(columns)], body));
}

export function layOut(coordinates) {
  grid("constants", "Limit on", CONSTANTS, { dynamics: "Next state", reward: "Reward" }, (kind, of) => `${kind}.${of}`);
  const own = { initial_state: "Start", scale: "Scale", "region.low": "Region ≥", "region.high": "Region ≤" };
  grid("coordinates", "State", coordinates, own, (i, name) => `${name}[${i}]`);
  const narrow = { ...CONSTANTS, disturbance: "Disturb." };
  grid("by-coordinate", "Limit on", coordinates, narrow, (i, kind) => `${kind}.coordinates[${i}]`);
  $("question").reset();
  clearErrors();
}

/** Sets the inputs under these top-level fields. A field that is undefined is emptied. */
export function fill(values) {
  for (const input of fields($("question"))) {
    const path = pathOf(input.name);
    if (!(path[0] in values)) continue;
    const value = path.reduce((holder, part) => holder?.[part], values) ?? "";
    input.value = typeof value === "object" ? JSON.stringify(value) : value;
  }
  clearErrors();
  $("question").dispatchEvent(new Event("input"));
}

export function valueOf(input) {
  const text = input.value.trim();
  if (text === "") return null;
  if (input.type === "select-one") return JSON.parse(text);
  try {
    const value = input.type === "textarea" ? JSON.parse(text) : Number(text.replace("−", "-"));
    if (typeof value === "object" || Number.isFinite(value)) return value;
  } catch {
    // The message below says what is wanted.
  }
  const wanted = input.type === "textarea" ? "valid JSON" : "a number, with a point for decimals";
  throw new Problem({ field: input.name, detail: `This must be ${wanted}.` });
}

/** The form as a request. A list is sent whole if any of it is filled in. */
export function read() {
  const inputs = fields($("question")).map((input) => [input, valueOf(input)]);
  const listOf = (name) => name.replace(/\[\d+]$/, "").replace(/^region\..*/, "region");
  const given = new Set(inputs.filter(([, value]) => value !== null).map(([input]) => listOf(input.name)));
  const request = {};
  for (const [{ name }, value] of inputs) {
    if (!given.has(listOf(name)) && listOf(name) !== "initial_state") continue;
    if (value === null && listOf(name) !== "region") throw new Problem({ field: name, detail: "This needs a value for every coordinate." });
    const path = pathOf(name);
    const last = path.pop();
    const holder = path.reduce((outer, part, i) => (outer[part] ??= i === path.length - 1 && name.endsWith("]") ? [] : {}), request);
    holder[last] = value;
  }
  return request;
}

export function clearErrors() {
  for (const old of document.querySelectorAll(".inputs .beside")) old.remove();
  for (const input of document.querySelectorAll("[aria-invalid]")) {
    input.removeAttribute("aria-invalid");
    input.removeAttribute("aria-describedby");
  }
}

/** Shows a refusal beside the field that it names. Returns whether there is one. */
export async function explain(problem, dataset) {
  const field = problem.field ?? "";
  const inputs = fields(document.querySelector(".inputs"));
  const input = field && (inputs.find(({ name }) => name.startsWith(field)) ?? inputs.find(({ name }) => field.startsWith(name)));
  if (!input) return false;
  const message = element("div", { class: "error beside", id: "field-error", role: "alert" }, problem.message);
  if (problem.rows && dataset) message.append(await rowsOf(dataset, problem.rows));
  if (problem.region) {
    const use = () => fill({ region: problem.region, max_distance_to_data: problem.max_distance_to_data });
    message.append(element("p", {}, element("button", { type: "button", onclick: use }, "Use the proposed region")));
  }
  clearErrors();
  (input.closest(".group") ?? input.closest("label")).after(message);
  input.closest("details")?.setAttribute("open", "");
  input.setAttribute("aria-invalid", "true");
  input.setAttribute("aria-describedby", "field-error");
  input.focus();
  return true;
}

async function rowsOf(dataset, rows) {
  const query = rows.map((row) => `row=${row}`).join("&");
  const { transitions } = await call("GET", `datasets/${dataset.id}/rows?${query}`);
  const list = (numbers) => numbers.map(short).join(", ");
  const body = transitions.map((t) => [t.row, list(t.state), String(t.action), short(t.reward), t.terminal ? "the end" : list(t.next_state)]);
  return element("div", { class: "scroll" }, table(["Row", "State", "Action", "Reward", "Next state"], body));
}
