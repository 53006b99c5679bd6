// Around the two columns: the masthead, the welcome, progress and messages.

import { $, setText } from "./dom.js";
import { changed, isSaved, state, supportSet } from "./state.js";

$("#undo").onclick = () => state.notice?.undo();
$("#dismiss").onclick = () => changed({ notice: null });

export function showStatus() {
  const { classes, queries, saved, info, failure, notice } = state;
  const pictures = [...classes.flatMap(({ examples }) => examples), ...queries];
  const examples = supportSet();

  $("#welcome").hidden = pictures.length > 0;
  $("#start-over").hidden = !pictures.length;
  $("#save").disabled = $("#code").disabled =
    !examples.length || !examples.every(({ picture }) => picture.accepted);
  setText($("#classifier-name"), saved ? `${saved.name} · ${isSaved() ? "saved" : "edited"}` : "");
  if (info) setText($("#model"), `Samovar ${info.version} · ${info.model.name} model ·`);

  showWork(state.work ?? reading(pictures));
  showToast($("#failure"), failure);
  showToast($("#notice"), notice?.text);
  $("#undo").hidden = !notice?.undo;
}

function reading(pictures) {
  const done = pictures.filter(({ blob }) => blob).length;
  return done < pictures.length ? { text: "Reading", done, total: pictures.length } : null;
}

function showWork(work) {
  showToast($("#work"), work && `${work.text}: ${work.done} of ${work.total}`);
  if (work) Object.assign($("#work progress"), { max: work.total, value: work.done });
}

function showToast(toast, text) {
  toast.hidden = !text;
  setText($("span", toast), text ?? "");
}
