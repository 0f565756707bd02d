// Work in progress: a bar, a way to cancel, and the error if it fails.
import { $, element } from "./dom.js";

const running = new Map();
const STAGES = { queued: "Waiting for a worker", audit: "Testing the assumptions on the data" };

export function stop(place) {
  running.get(place)?.abort();
  running.delete(place);
  $(place).replaceChildren();
}

export function say(place, kind, text) {
  $(place).replaceChildren(element("p", { class: kind, role: kind === "error" ? "alert" : "status" }, text));
}

/** Runs `work` in place of whatever ran here. `explain` may show a failure somewhere better. */
export async function perform(place, label, work, explain = () => false) {
  stop(place);
  const controller = new AbortController();
  const text = element("span", { role: "status" }, label);
  const bar = element("progress", { "aria-label": label });
  const cancel = () => {
    stop(place);
    say(place, "notice", "Cancelled.");
  };
  const line = element("div", { class: "working" }, text, bar, element("button", { type: "button", onclick: cancel }, "Cancel"));
  const report = ({ status, stage, progress }) => {
    text.textContent = STAGES[stage ?? status] ?? label;
    if (progress > 0) bar.value = progress;
  };
  running.set(place, controller);
  $(place).append(line);
  try {
    await work({ signal: controller.signal, report });
  } catch (error) {
    if (!controller.signal.aborted && !(await explain(error))) say(place, "error", error.message);
  } finally {
    line.remove();
  }
}
