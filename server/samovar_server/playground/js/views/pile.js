// The queries as a grid for each class. A click on an image brings it up to be labelled.

import { VERDICTS } from "../service/answers.js";
import { choose } from "../service/suggestions.js";
import { changedNow } from "../state.js";
import { baseName, counted, figure } from "../words.js";
import { $, clone, list, setText } from "./dom.js";
import { showPicture } from "./picture.js";

const FIRST = 24; // tiles of a grid, until more are asked for
const MORE = 300;
const OTHERS = { ...VERDICTS, waiting: "Not sorted yet" };

const limits = new Map(); // a grid's key → how many tiles it shows

export function showPile(outcomes, classes) {
  const inClass = ({ kind }) => kind === "sure" || kind === "taught";
  const byGrid = Map.groupBy(outcomes, (item) => (inClass(item) ? item.group.key : item.kind));
  const grids = [...classes, ...Object.entries(OTHERS).map(([key, label]) => ({ key, label }))];
  list($("#pile"), grids.filter(({ key }) => byGrid.has(key)), {
    key: ({ key }) => key,
    create: () => clone("pile-grid"),
    update: (section, grid) => updateGrid(section, grid, byGrid.get(grid.key)),
  });
}

function updateGrid(section, { key, label }, outcomes) {
  const limit = limits.get(key) ?? FIRST;
  section.dataset.verdict = key in OTHERS ? key : "sure";
  setText($("h3", section), label);
  setText($(".count", section), counted(outcomes.length, "image"));
  list($("ul", section), outcomes.slice(0, limit), {
    key: ({ picture }) => picture,
    create: createTile,
    update(tile, { picture, kind, fault }) {
      const button = $("button", tile);
      tile.classList.toggle("taught", kind === "taught");
      button.title = fault ? `${picture.name}: ${fault}` : picture.name;
      button.disabled = Boolean(fault);
    },
  });
  const more = $(".more", section);
  more.hidden = outcomes.length <= limit;
  setText(more, `Show more (${figure(outcomes.length - limit)} left)`);
  more.onclick = () => {
    limits.set(key, limit + MORE);
    changedNow();
  };
}

function createTile({ picture }) {
  const tile = clone("pile-tile");
  const button = $("button", tile);
  showPicture(button, picture);
  button.ariaLabel = `Label ${baseName(picture.name)}`;
  button.onclick = () => {
    choose(picture);
    $("#labeller").focus();
  };
  return tile;
}
