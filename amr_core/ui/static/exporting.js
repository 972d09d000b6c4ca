// The Export menu: how matches are reshaped, the formats, and the saved review.

import { changeWork, dropAnswers } from "./actions.js";
import { $, box, button, download, element, refill, root, say } from "./dom.js";
import { answerAt, hasEdits, isArchive, isMissing, queries, valueOf } from "./reading.js";
import { addressOf } from "./server.js";
import { keptFile, MICROPHONE } from "./storage.js";
import { notify, state, update, watch } from "./store.js";
import { count } from "./util.js";

const LENGTHS = /** @type {const} */ (["merge", "min_length", "handles"]);
const GROUPS = {
  Tables: ["csv", "json", "raven", "verdicts", "counts"],
  "For editors": ["audacity", "reaper", "edl", "fcpxml", "vtt", "textgrid"],
};

const stem = () => (state.work?.sources[0].name || state.host.archive || "").replace(/^.*\/|\.[^.]*$/g, "");

/** @param {Blob} blob @param {string} name */
function saveBlob(blob, name) {
  const href = URL.createObjectURL(blob);
  download(href, name);
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

/** It needs no server. Tokens are left out, since they give access to the uploads. */
function saveReview() {
  const text = JSON.stringify(state.work, (key, value) => (key === "token" ? undefined : value), 1);
  saveBlob(new Blob([text], { type: "application/json" }), `${stem()}.review.json`);
}

async function saveTake() {
  const file = await keptFile(0);
  if (file) saveBlob(file, file.name);
  else notify("This browser no longer holds the take.");
}

/** @param {string} kind */
function startExport(kind) {
  if (state.offline) notify("Nothing was exported, as the server cannot be reached. The review can still be saved.");
  else if (state.work?.sources.some(isMissing)) notify("Nothing was exported; reopen the missing file first.");
  else if (!isArchive() && answerAt("overview")?.error)
    notify("Nothing was exported, as the recording is not encoded.");
  else update({ exporting: kind, notice: null });
}

function finishExport() {
  const [answer, kind] = [answerAt("export"), state.exporting];
  if (kind && state.offline)
    update({ exporting: null, notice: "Nothing was exported, as the server cannot be reached." });
  if (!answer || !kind) return;
  if (answer.error) notify(answer.error);
  else download(addressOf(answer.value), ""); // the server names it
  update({ exporting: null });
  dropAnswers((key) => key === "export");
}

/** @param {string} title @param {string} suffix @param {() => unknown} action */
function item(title, suffix, action) {
  const choose = () => {
    $("export").open = false;
    action();
  };
  return button("", choose, title, box("scale", suffix));
}

function renderMenu() {
  const grouped = Object.values(GROUPS).flat();
  const groups = { ...GROUPS, Other: Object.keys(state.host.exports).filter((kind) => !grouped.includes(kind)) };
  const sections = Object.entries(groups).map(([heading, kinds]) => {
    const offered = kinds.filter((kind) => kind !== (isArchive() ? "timeline" : "counts"));
    const items = offered.map((kind) => item(...state.host.exports[kind], () => startExport(kind)));
    return element("section", {}, element("h3", {}, heading), ...items);
  });
  sections[2].append(item("Review, to open again", ".json", saveReview));
  if (state.work?.sources[0].name.startsWith(MICROPHONE)) sections[2].append(item("The take itself", "", saveTake));
  refill($("formats"), sections);
}

function renderEdits() {
  if (!state.work) return;
  const { edits, fps } = state.work;
  for (const name of /** @type {const} */ ([...LENGTHS, "fps"])) {
    if ($(name) !== root.activeElement) $(name).value = String({ ...edits, fps }[name] || "");
  }
  $("invert").checked = edits.invert;
  $("export").classList.toggle("reshaped", hasEdits());
  const moments = queries().reduce((sum, query) => sum + (valueOf("edited", query)?.length ?? 0), 0);
  say("edited-count", hasEdits() && `${count(moments, "moment")} after reshaping`);
}

export function setUpExports() {
  watch(() => [state.id], renderMenu);
  watch(() => [state.work, state.answers], renderEdits);
  watch(() => [answerAt("export"), state.offline], finishExport);
  $("edits").oninput = () => {
    const [merge, min_length, handles] = LENGTHS.map((name) => Math.max($(name).valueAsNumber || 0, 0));
    const fps = $("fps").checkValidity() ? $("fps").valueAsNumber || null : null;
    changeWork({ edits: { merge, min_length, handles, invert: $("invert").checked }, fps });
  };
  addEventListener("pointerdown", (event) => ($("export").open &&= event.composedPath().includes($("export"))));
}
