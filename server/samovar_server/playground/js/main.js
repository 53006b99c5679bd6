// Puts the page together. An edit changes the state; then the views redraw and the answers follow.

import * as api from "./api.js";
import { showClasses } from "./classes-view.js";
import { classify } from "./classify.js";
import { showCode } from "./code.js";
import { $ } from "./dom.js";
import { startOver } from "./edits.js";
import { loadExample } from "./example.js";
import { showQueries } from "./queries-view.js";
import { askToSave, browseSaved } from "./saved.js";
import { changed, isSaved, supportSet, watch } from "./state.js";
import { showStatus } from "./status-view.js";

async function connect() {
  changed({ failure: null });
  try {
    changed({ info: await api.info() });
  } catch (error) {
    changed({ failure: error.message });
  }
}

$("#start-over").onclick = startOver;
$("#open").onclick = browseSaved;
$("#save").onclick = askToSave;
$("#code").onclick = showCode;
$("#failure button").onclick = connect;
$("#example").onclick = async ({ currentTarget: button }) => {
  button.disabled = true;
  await loadExample();
  button.disabled = false;
};
addEventListener("beforeunload", (event) => {
  if (supportSet().length && !isSaved()) event.preventDefault();
});

watch(showClasses, showQueries, showStatus, classify);
connect();
