// What the served page and the stand-alone one share: queries, list, votes and timeline.

import { focusOn, pan, removeQuery, step, zoom, zoomToSelection } from "./actions.js";
import { $, box, button, iconButton, mount, refill, say } from "./dom.js";
import { setUpGestures } from "./gestures.js";
import { setUpList } from "./list.js";
import { colourOf, focus, isArchive, queries, rowsOf, valueOf } from "./reading.js";
import { state, update, watch } from "./store.js";
import { setUpTimeline } from "./timeline.js";
import { setUpTruth } from "./truth.js";
import { formatDate, formatTime } from "./util.js";
import { setUpVotes } from "./votes.js";

export const PANEL_KEYS = {
  ArrowDown: () => step(1),
  ArrowUp: () => step(-1),
  j: () => step(1),
  k: () => step(-1),
  z: zoomToSelection,
  ArrowLeft: () => pan(-0.2),
  ArrowRight: () => pan(0.2),
  "+": () => zoom(0.5),
  "=": () => zoom(0.5),
  "-": () => zoom(2),
  0: () => update({ view: null }),
};

/** @param {Query} query */
function chip(query) {
  const tally = valueOf("ranking", query)
    ? box("tally", rowsOf(query).count.toLocaleString("en"))
    : state.stale && box("spinner");
  const pick = button("", () => focusOn(query), box("dot"), box("name", query.name), tally);
  Object.assign(pick, { id: `chip-${query.id}`, title: query.name, ariaPressed: String(query === focus()) });
  const node = box(
    "chip",
    pick,
    state.host.served && iconButton("close", `Remove ${query.name}`, () => removeQuery(query)),
  );
  node.style.setProperty("--query", `var(${colourOf(query)})`);
  return node;
}

/** The recording's length and what else is worth knowing of it. */
export function facts() {
  const overview = valueOf("overview");
  if (!overview) return [];
  const { duration, rate, selection, startTime, partial } = overview;
  return [
    !partial && formatTime(duration),
    `${rate / 1000} kHz`,
    selection,
    startTime && formatDate(startTime, 0),
  ].filter(Boolean);
}

function render() {
  const [query, overview] = [focus(), valueOf("overview")];
  const ranking = query && valueOf("ranking", query);
  $("app").style.setProperty("--query", `var(${colourOf(query)})`);
  $("app").classList.toggle("answered", Boolean(ranking));
  $("app").classList.toggle("archive", isArchive());
  $("editor").hidden = !overview;
  refill($("queries"), queries().map(chip));
  say("notes", ranking?.notes.join(" "));
  say("file-notices", overview?.notices.map((notice) => `${overview.name}: ${notice}`).join(" "));
}

/** @param {HTMLElement} parent */
export function setUpPanel(parent) {
  mount(parent);
  const narrow = matchMedia("(max-width: 700px)");
  (narrow.onchange = () => update({ narrow: narrow.matches }))();
  watch(
    () => [state.dark],
    () => $("app").classList.toggle("dark", state.dark),
  );
  watch(() => [state.work, state.answers, state.focus, state.file, state.stale], render);
  setUpList();
  setUpVotes();
  setUpTruth();
  setUpTimeline();
  setUpGestures();
}
