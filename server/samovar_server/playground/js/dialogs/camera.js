// Taking pictures, as many as the user likes in one go.

import { pick } from "../files/sources.js";
import { $ } from "../views/dom.js";
import { attempt, open } from "./dialog.js";

const dialog = $("#camera-dialog");
const video = $("video", dialog);
const shutter = $("#shutter");
let lastNumber = 0;

export async function takePictures(title, receive) {
  // Browsers lend the camera only to HTTPS and localhost. Elsewhere a phone's own app will do.
  if (!navigator.mediaDevices) return pick(receive, { capture: "environment" });

  let taken = 0;
  $("h2", dialog).textContent = title;
  $("#shots").textContent = "";
  shutter.disabled = true;
  shutter.onclick = async () => {
    const file = await snapshot();
    receive([{ path: `camera-${++lastNumber}.jpg`, file }]);
    $("#shots").textContent = `${++taken} taken`;
    video.animate({ opacity: [0.4, 1] }, 250);
  };
  video.onloadeddata = () => {
    shutter.disabled = false;
    shutter.focus();
  };

  const closed = open(dialog);
  await attempt(dialog, async () => {
    const stream = await navigator.mediaDevices
      .getUserMedia({ video: { facingMode: "environment" } })
      .catch(explain);
    video.srcObject = stream;
    closed.then(() => stream.getTracks().forEach((track) => track.stop()));
  });
}

function explain({ name }) {
  throw new Error(
    name === "NotAllowedError"
      ? "The browser has not allowed this page to use the camera."
      : "There is no camera, or another program is using it.",
  );
}

function snapshot() {
  const canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight);
  canvas.getContext("2d").drawImage(video, 0, 0);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 });
}
