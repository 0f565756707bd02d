// The service's public API, and the key that it may ask for.
import { $, element } from "./dom.js";

/** A refusal, with the fields of its problem document. */
export class Problem extends Error {
  constructor(document) {
    super(document.detail);
    Object.assign(this, document);
  }
}

let asking = null;

document.body.append(
  element("dialog", { id: "key-dialog", "aria-labelledby": "key-title" },
    element("form", { method: "dialog" },
      element("h2", { id: "key-title" }, "This service needs a key"),
      element("p", { id: "key-refused", class: "error", hidden: "" }, "That key was not accepted."),
      element("label", {}, "API key ", element("input", { id: "key", type: "password", autocomplete: "off", pattern: "[ -~]+", required: "" })),
      element("p", { class: "hint" }, "It is kept in this tab only."),
      element("button", { class: "primary", value: "use" }, "Continue"))),
);

function askForKey(wasRefused) {
  asking ??= new Promise((resolve, reject) => {
    const dialog = $("key-dialog");
    $("key-refused").hidden = !wasRefused;
    dialog.returnValue = "";
    dialog.onclose = () => {
      asking = null;
      if (!dialog.returnValue) return reject(new Problem({ detail: "This service needs a key." }));
      sessionStorage.setItem("key", $("key").value.trim());
      $("key").value = "";
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

/** JSON text that is sent as it stands. Parsing it here would hide a repeated key. */
export class Verbatim {
  constructor(text) {
    this.text = text;
  }
}

function encoded(value) {
  if (value instanceof Verbatim) return value.text;
  if (value?.constructor !== Object) return JSON.stringify(value);
  const fields = Object.entries(value).filter(([, part]) => part !== undefined);
  return `{${fields.map(([name, part]) => `${JSON.stringify(name)}:${encoded(part)}`).join(",")}}`;
}

export async function call(method, path, body, signal) {
  for (;;) {
    const key = sessionStorage.getItem("key");
    const response = await fetch(`v1/${path}`, {
      method,
      signal,
      headers: key ? { Authorization: `Bearer ${key}` } : {},
      body: body instanceof FormData ? body : encoded(body),
    });
    if (response.ok) return response.status === 204 ? null : response.json();
    if (response.status !== 401) throw new Problem(await response.json());
    if (key === sessionStorage.getItem("key")) await askForKey(key !== null);
  }
}

/** Asks a question as a job, which is deleted when it has ended or is no longer wanted. */
export async function job(kind, request, { signal, report }) {
  const path = `jobs/${(await call("POST", "jobs", { kind, request })).id}`;
  const forget = () => call("DELETE", path).catch(() => {});
  try {
    for (let pause = 40; ; pause = Math.min(1.3 * pause, 500)) {
      await new Promise((resolve) => setTimeout(resolve, pause));
      const found = await call("GET", path, undefined, signal);
      if (found.status === "succeeded") return found.result;
      if (found.finished_at) throw new Problem(found.error ?? { detail: "The job was cancelled." });
      report(found);
    }
  } finally {
    forget();
  }
}

export function asCurl(kind, request) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const key = sessionStorage.getItem("key") ? ' -H "Authorization: Bearer $CAUTIO_API_KEY"' : "";
  const url = new URL(`v1/${kind}`, location.href).href;
  return `curl ${quoted(url)}${key} --json ${quoted(JSON.stringify(request))}`;
}
