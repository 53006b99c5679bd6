// The ways that files come in: picked, dropped or pasted. Each gives [{ path, file }].

import { notify } from "../state.js";
import { element } from "../views/dom.js";
import { isClutter } from "./folders.js";

const listed = (files) =>
  [...files].map((file) => ({ path: file.webkitRelativePath || file.name, file }));

let input; // held here, since a browser may collect an input that is not in the page

/** Open the system's picker. `attributes` are the file input's, such as `webkitdirectory`. */
export function pick(receive, attributes = { multiple: "" }) {
  const accept = "image/*,.heic,.heif,.tif,.tiff,.pbm,.pgm,.ppm,.pnm";
  input = element("input", { type: "file", accept });
  for (const [name, value] of Object.entries(attributes)) input.setAttribute(name, value);
  input.onchange = ({ target }) => receive(listed(target.files));
  input.click();
}

/** Let files be dropped on `zone`, or pasted while the focus is in it. The innermost zone wins. */
export function acceptFiles(zone, receive) {
  zone.addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    claim(event);
    zone.classList.add("target");
  });
  zone.addEventListener("dragleave", () => zone.classList.remove("target"));
  zone.addEventListener("drop", (event) => {
    zone.classList.remove("target");
    if (!event.dataTransfer.files.length) return;
    claim(event);
    dropped(event.dataTransfer).then(receive, (error) => {
      notify(`That could not be read: ${error.message}`);
    });
  });
  zone.addEventListener("paste", (event) => {
    if (!event.clipboardData.files.length) return;
    claim(event);
    receive(listed(event.clipboardData.files));
  });
}

function claim(event) {
  event.preventDefault();
  event.stopPropagation();
}

async function dropped({ items, files }) {
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!entries.some((entry) => entry.isDirectory)) return listed(files);
  return walk(entries);
}

/** An empty or hidden folder is listed without a file, so that the user can be told of it. */
async function walk(entries, nested = false) {
  const found = entries.map(async (entry) => {
    const path = entry.fullPath.slice(1);
    if (nested && isClutter(entry.name)) return { path };
    if (entry.isFile) return { path, file: await fileOf(entry) };
    const inside = await children(entry);
    return inside.length ? walk(inside, true) : { path };
  });
  return (await Promise.all(found)).flat();
}

const fileOf = (entry) => new Promise((resolve, reject) => entry.file(resolve, reject));

async function children(folder) {
  const reader = folder.createReader();
  const entries = [];
  for (;;) {
    const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!some.length) return entries;
    entries.push(...some); // a reader gives 100 at a time
  }
}
