// A notice for as long as the service is compiling its solvers.
import { element } from "./dom.js";

const text = element("span", { role: "status" });
const bar = element("progress", { "aria-label": "Compiling the solvers" });
const notice = element("div", { id: "first-start", class: "working notice" }, text, bar);

async function watch() {
  const { compiling } = await fetch("health").then((response) => response.json()).catch(() => ({}));
  if (!compiling) return notice.remove();
  const { done, total } = compiling;
  const words = `Compiling the solvers, this once: ${done} of ${total} parts are ready. Ask now, and the answer comes when its parts are.`;
  // A screen reader would repeat text that is set again.
  if (text.textContent !== words) text.textContent = words;
  if (done) Object.assign(bar, { max: total, value: done });
  if (!notice.isConnected) document.querySelector("header").after(notice);
  setTimeout(watch, 1000);
}

watch();
