// A picture is a user's file, made ready to show and to send:
//
//   { id, name, blob (once ready), url (if the browser can show it), error, accepted, answer }

import { changed, state } from "./state.js";

const LARGE = 2 ** 20; // pixels
const SIDE = 448; // the shorter side of a shrunk photo, unless the model reads more than half that

const urls = new FinalizationRegistry((url) => URL.revokeObjectURL(url));
let lastId = 0;
let queue = Promise.resolve(); // a decoded photo takes 50 MB or more, so one at a time

export function toPicture({ path, file }) {
  const picture = { id: ++lastId, name: path };
  queue = queue.then(() => prepare(picture, file));
  return picture;
}

async function prepare(picture, file) {
  try {
    picture.blob = await shrunk(file);
    picture.url = URL.createObjectURL(picture.blob);
    urls.register(picture, picture.url);
  } catch {
    picture.blob = file; // the service reads more formats than browsers do, and names any fault
  }
  changed();
}

async function shrunk(file) {
  const bitmap = await createImageBitmap(file); // upright, and in sRGB
  try {
    const { width, height } = bitmap;
    const side = Math.max(SIDE, 2 * (state.info?.model.image_size ?? 0));
    const scale = side / Math.min(width, height);
    if (width * height <= LARGE || scale >= 1 || (await mayBeDeep(file))) return file;

    const canvas = new OffscreenCanvas(Math.round(width * scale), Math.round(height * scale));
    const context = canvas.getContext("2d");
    context.imageSmoothingQuality = "high";
    context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
    const opaque = /jpeg|hei[cf]/.test(file.type);
    return await canvas.convertToBlob({ type: opaque ? "image/jpeg" : "image/png", quality: 0.92 });
  } finally {
    bitmap.close();
  }
}

/** A canvas would keep the top 8 of 16 bits, which in a scientific image may all be zero. */
async function mayBeDeep(file) {
  const [bitDepth] = new Uint8Array(await file.slice(24, 25).arrayBuffer());
  return file.type === "image/tiff" || (file.type === "image/png" && bitDepth === 16);
}

/** The picture as the API takes it. If its file has gone, it is marked, and this rejects. */
export function dataUrl(picture) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => {
      picture.error = "The file was moved or changed. Add it again.";
      reject(new Error(`${picture.name}: ${picture.error}`));
    };
    reader.readAsDataURL(picture.blob);
  });
}

/** The `support` of a request. */
export function encodeSupport(examples) {
  return Promise.all(
    examples.map(async ({ label, picture }) => ({ label, image: await dataUrl(picture) })),
  );
}

/** About how many bytes the picture takes in a request. */
export const sizeInRequest = (picture) => Math.ceil((picture.blob.size * 4) / 3) + 100;
