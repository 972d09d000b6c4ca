// The bar of what can be done with the selected moment or stretch.

import {
  addMoment,
  findSimilar,
  judge,
  relabel,
  searchWithVerdicts,
  sortOutMarks,
  stepHistory,
  zoomToSelection,
} from "./actions.js";
import { $, element, refill, say } from "./dom.js";
import { focus, queries, selectedRow } from "./reading.js";
import { state, update, watch } from "./store.js";
import { count, formatSpan } from "./util.js";

export function askForLabel() {
  const row = selectedRow();
  if (!row || state.stretch) return;
  const labels = queries().flatMap(({ name, marks }) => [name, ...marks.map(({ label }) => label)]);
  refill(
    $("labels"),
    [...new Set(labels)].filter(Boolean).map((value) => element("option", { value })),
  );
  $("relabelling").hidden = false;
  $("label").value = row.label || (focus()?.name ?? "");
  $("label").focus();
  $("label").select();
}

function render() {
  const [row, { stretch }, query] = [selectedRow(), state, focus()];
  const place = stretch ?? row;
  $("moment-tools").hidden = Boolean(stretch) || !row;
  $("stretch-tools").hidden = !stretch;
  $("add").hidden = !query;
  $("place").textContent = place ? formatSpan(place) : "Drag across the timeline to select a stretch.";
  $("place").classList.toggle("hint", !place);
  $("accept").ariaPressed = String(row?.verdict === "accepted");
  $("reject").ariaPressed = String(row?.verdict === "rejected");
  $("undo").disabled = !state.undo.length;
  $("redo").disabled = !state.redo.length;

  const marks = query?.marks ?? [];
  const accepted = marks.filter(({ verdict }) => verdict === "accepted").length;
  $("reviewed").hidden = !marks.length;
  say("verdict-count", `${accepted} accepted, ${marks.length - accepted} rejected.`);
  $("verdict-count").title = `The other moments are re-ranked by ${count(marks.length, "verdict")}.`;
}

export function setUpReview() {
  watch(() => [state.work?.queries, state.answers], sortOutMarks);
  watch(() => [state.work, state.answers, state.focus, state.selected, state.stretch, state.sort, state.undo], render);
  $("accept").onclick = () => judge("accepted");
  $("reject").onclick = () => judge("rejected");
  $("relabel").onclick = askForLabel;
  $("similar").onclick = $("similar-stretch").onclick = findSimilar;
  $("add").onclick = addMoment;
  $("zoom-stretch").onclick = zoomToSelection;
  $("deselect").onclick = () => update({ stretch: null });
  $("undo").onclick = () => stepHistory("undo");
  $("redo").onclick = () => stepHistory("redo");
  $("search-again").onclick = searchWithVerdicts;
  $("label").onblur = () => ($("relabelling").hidden = true);
  $("relabelling").onsubmit = (event) => {
    event.preventDefault();
    relabel($("label").value);
    $("label").blur();
  };
}
