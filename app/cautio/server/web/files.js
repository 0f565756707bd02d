// Files into the page, and out of it.
import { $, element } from "./dom.js";

export function onFile(input, use) {
  input.onchange = () => {
    if (input.files.length) use(input.files[0]);
    // So that choosing the same file again, once it is mended, counts as a change.
    input.value = "";
  };
}

export function onDrop(use) {
  for (const name of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(name, (event) => {
      event.preventDefault();
      $("drop").classList.toggle("over", name === "dragover");
      if (name === "drop" && event.dataTransfer.files.length) use(event.dataTransfer.files[0]);
    });
  }
}

export function download(name, value) {
  const href = URL.createObjectURL(new Blob([JSON.stringify(value)], { type: "application/json" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}
