// The matches as a grid of spectrograms, in which a wrong one stands out.

import { choose } from "./actions.js";
import { frequencyTicks } from "./bands.js";
import { $, box, button, element, refill } from "./dom.js";
import { verdictButtons } from "./list.js";
import { spectrogramPicture } from "./pictures.js";
import { byPlace, focus, isArchive, rowsOf, selectedRow, tiledRows } from "./reading.js";
import { state, update, watch } from "./store.js";
import { place } from "./timeline.js";
import { formatTime } from "./util.js";

/** @type {WeakMap<PackedSeries, ReturnType<typeof spectrogramPicture>>} */
const pictures = new WeakMap();

/** @param {Row} row @param {PackedSeries | undefined} packed @param {boolean} isSelected */
function tile(row, packed, isSelected) {
  if (packed && !pictures.has(packed))
    pictures.set(packed, spectrogramPicture(packed, { start: packed.start, end: row.end + 1 }, Infinity));
  const [picture, edges] = [packed && pictures.get(packed), box("edges")];
  if (picture) place(edges, row, picture);
  const ticks = frequencyTicks(state.host.ticks.filter(([hertz]) => [250, 1000, 4000].includes(hertz)));
  const pick = button("picture", () => choose(row), picture?.canvas, picture && edges, ticks);
  pick.ariaLabel = `Play from ${formatTime(row.start)}`;
  const caption = box(
    "caption",
    box("time", formatTime(row.start)),
    box("scale", row.found ? row.score.toFixed(2) : ""),
    verdictButtons(row),
  );
  const node = element(
    "div",
    { className: `tile ${row.verdict ?? ""}` },
    pick,
    caption,
    isArchive() && box("file", row.file),
  );
  node.ariaCurrent = String(isSelected);
  return node;
}

function render() {
  const query = focus();
  $("show-grid").ariaPressed = String(state.grid);
  $("grid").hidden = !state.grid || !query || !rowsOf(query).matches.length;
  if (!state.grid || !query) return;
  const [{ first, rows, before, after }, pictureOf, selected] = [
    tiledRows(query),
    byPlace("tiles", query),
    selectedRow(),
  ];
  refill(
    $("tiles"),
    rows.map((row) => tile(row, pictureOf(row), row === selected)),
  );
  refill($("grid-pages"), [
    box("scale", `${first + 1} to ${first + rows.length} of ${rowsOf(query).matches.length}`),
    before && button("", () => choose(before), "Previous"),
    after && button("", () => choose(after), "Next"),
  ]);
  const current = $("tiles").querySelector("[aria-current=true]");
  if (!(current instanceof HTMLElement)) return;
  const { scrollTop, clientHeight } = $("tiles");
  if (current.offsetTop < scrollTop || current.offsetTop + current.offsetHeight > scrollTop + clientHeight)
    $("tiles").scrollTop = current.offsetTop - 10;
}

export function setUpGrid() {
  watch(() => [state.work, state.answers, state.focus, state.selected, state.sort, state.grid], render);
  $("show-grid").onclick = () => update({ grid: !state.grid });
}
