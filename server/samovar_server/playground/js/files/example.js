// The bundled example.

import { notify } from "../state.js";
import { addClassFolders } from "./intake.js";

const CLASSES = ["cup", "samovar", "teapot"];
const QUERIES = ["samovar", "teapot", "jug", "cactus", "cup"];

export async function loadExample() {
  const examples = CLASSES.flatMap((name) => [1, 2, 3, 4, 5].map((n) => `${name}/${name}-${n}`));
  try {
    const files = await Promise.all([fetchAll("support", examples), fetchAll("queries", QUERIES)]);
    await addClassFolders(...files);
  } catch {
    notify("The example could not be loaded.");
  }
}

function fetchAll(folder, names) {
  return Promise.all(
    names.map(async (name) => {
      const response = await fetch(new URL(`../../example/${folder}/${name}.jpg`, import.meta.url));
      if (!response.ok) throw new Error(response.statusText);
      return { path: `${name}.jpg`, file: await response.blob() };
    }),
  );
}
