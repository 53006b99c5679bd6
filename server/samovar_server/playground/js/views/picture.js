// Fills a `.picture` element with an image, and with a box or evidence over it.

import { urlOf } from "../files/pictures.js";
import { $, element } from "./dom.js";

const HEAT = [255, 40, 0];
const STRONG = 0.5; // evidence, which runs from 0 to 1
const shown = new WeakMap(); // element → its picture

/** `whole` shows all of the image, and otherwise it fills the square. */
export function showPicture(host, picture, { whole = false } = {}) {
  host.classList.toggle("whole", whole);
  if (shown.get(host) === picture) return;
  shown.set(host, picture);
  const { name, ratio } = picture;
  if (!ratio) return host.replaceChildren(name.match(/\.(\w{1,4})$/)?.[1] ?? "?"); // its format

  const frame = element("span", { className: "frame" });
  frame.style.setProperty("--ratio", ratio);
  const src = urlOf(picture);
  frame.append(element("img", { loading: "lazy", src, alt: name, draggable: false }));
  host.replaceChildren(frame);
}

export function showBox(host, box) {
  const drawn = $(".box", host);
  if (!box) return drawn?.remove();
  const [left, top, right, bottom] = box;
  const outline = drawn ?? element("span", { className: "box" });
  outline.style.inset = [top, 1 - right, 1 - bottom, left].map((s) => `${100 * s}%`).join(" ");
  if (!drawn) $(".frame", host)?.append(outline);
}

export function showEvidence(host, evidence) {
  $("canvas", host)?.remove();
  // Every map has a peak, but a box around a faint one would point at nothing.
  const isStrong = evidence?.map.some((row) => row.some((value) => value >= STRONG));
  showBox(host, isStrong ? evidence.box : null);
  if (!evidence) return;
  const { map } = evidence;
  const [width, height] = [map[0].length, map.length];
  const pixels = map.flat().flatMap((value) => [...HEAT, 170 * value ** 2]);
  const canvas = element("canvas", { width, height }); // the browser smooths it to the image's size
  canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(pixels), width), 0, 0);
  $("img", host)?.after(canvas);
}
