// Opening and closing work, and what becomes of the files that a visitor brings.

import { addQuery, changeWork, search } from "./actions.js";
import { $ } from "./dom.js";
import { call, deleteUploads, upload } from "./server.js";
import { forget, forgetOldest, forgetParts, isIrreplaceable, keepFile, keptFile, save } from "./storage.js";
import { FIRST_DISPLAY, NO_WORK, notify, state, update } from "./store.js";
import { formatSize, randomId } from "./util.js";

/** @typedef {{kind: "recording" | "sound" | "labels" | "review", name: string, truth: Truth, work: Work}} Dropped */

/** The work stays listed on the first screen. @param {Source} [carried] An upload that passes to the next. */
function leave(carried) {
  if (!state.work) return;
  deleteUploads(state.work.sources.filter((source) => source !== carried));
  changeWork({ sources: state.work.sources.map((source) => ({ ...source, token: "" })) });
  save();
  if (!state.work.queries.length && !isIrreplaceable(state.work)) forget(state.id);
}

/** @param {Saved} saved */
export function resume({ id, work, display }) {
  const isOffered = state.host.encoders.some(({ name }) => name === work.encoder);
  update({ ...NO_WORK, ...display, id, work });
  if (isOffered) return;
  changeWork({ encoder: state.host.encoders[0].name, without: [] });
  notify(
    `This server lacks the encoder ${work.encoder}, so ${state.host.encoders[0].name} is used. Your verdicts are kept.`,
  );
}

/** @param {Work} work @param {Source} [carried] */
function begin(work, carried) {
  leave(carried);
  forgetOldest();
  resume({ id: randomId(), time: 0, work, display: { ...FIRST_DISPLAY, file: work.sources[0].name } });
}

/** @param {Partial<Source> & Pick<Source, "kind" | "name">} source @param {string} [firstQuery] */
export function openSource(source, firstQuery) {
  begin({
    kind: "review",
    version: state.host.version,
    sources: [{ size: 0, token: "", ...source }],
    encoder: $("encoder").value,
    track: null,
    channel: null,
    without: [],
    iou: null,
    method: "wbf",
    edits: { merge: 0, min_length: 0, handles: 0, invert: false },
    fps: null,
    queries: [],
    truth: null,
  });
  if (firstQuery) search(firstQuery);
  update({ undo: [] });
  if (!state.narrow && !firstQuery) queueMicrotask(() => $("query").focus());
}

/** Work with verdicts or a microphone's take stays listed until it is deleted there. */
export function close() {
  const { id, work } = state;
  leave();
  if (work && !isIrreplaceable(work)) forget(id);
  update({ ...NO_WORK, uploading: null });
}

/** @param {File} file */
async function send(file, name = file.name) {
  if (file.size > state.host.bytes)
    throw new Error(`${name} is larger than the limit of ${formatSize(state.host.bytes)}.`);
  return upload(file, name);
}

/** Upload one of the work's files. @param {number} index @param {File} file */
async function supply(index, file) {
  const [{ id }, wanted] = [state, state.work?.sources[index]];
  if (!wanted) return;
  if (file.size !== wanted.size)
    throw new Error(`${file.name} is not the file that was open, ${wanted.name}: its size differs.`);
  keepFile(index, file);
  const source = await send(file, wanted.name);
  if (id !== state.id) return deleteUploads([source]);
  changeWork({ sources: state.work?.sources.with(index, source) });
  update({ notice: null });
}

/**
 * What a Reopen button does: send the browser's copy, or else ask for the file. The copy is looked
 * for beforehand, since a browser opens its file dialogue only right after a click.
 * @param {number} index
 */
export function reopening(index) {
  const lookup = keptFile(index);
  return async () => {
    const kept = await lookup;
    if (kept) supply(index, kept).catch(notify);
    else pickFiles(([file]) => supply(index, file).catch(notify));
  };
}

/** @param {(files: File[]) => unknown} onFiles */
export function pickFiles(onFiles) {
  picked = onFiles;
  $("file").click();
}

/** A take exists nowhere else, so its parts go only once the browser holds it whole. @param {File[]} parts */
export async function openTake(parts) {
  const [{ name, type }] = parts;
  const file = new File(parts, name, { type });
  openSource({ kind: "upload", name, size: file.size });
  supply(0, file).catch(notify);
  if (await keptFile(0)) await forgetParts(name);
}

/** @param {File} file @param {Source} source @returns {number} Its index. */
function addSource(file, source) {
  const sources = state.work?.sources ?? [];
  keepFile(sources.length, file);
  changeWork({ sources: [...sources, source] });
  return sources.length;
}

/** @param {Work} work */
function openReview(work) {
  const [open, [wanted]] = [state.work?.sources[0], work.sources];
  const carried = open?.name === wanted.name && open.size === wanted.size ? open : undefined;
  const copy = carried && keptFile(0);
  begin(
    { ...work, sources: work.sources.map((source, index) => ({ ...source, token: (!index && carried?.token) || "" })) },
    carried,
  );
  copy?.then((file) => file && keepFile(0, file));
}

/**
 * What is open stays open until the server has accepted the file.
 * @param {File} file @param {"open" | "example" | "skip"} use What to do with a recording.
 * @returns {Promise<boolean>} Whether it was one.
 */
async function take(file, use) {
  const index = state.work?.sources.findIndex(
    ({ kind, name, size, token }) => kind === "upload" && !token && name === file.name && size === file.size,
  );
  if (index !== undefined && index >= 0) return supply(index, file).then(() => !index);
  const source = await send(file);
  /** @type {Dropped} */
  const dropped = await call("identify", { source, searched: state.work?.sources[0] });
  const { kind } = dropped;
  if (kind === "review") openReview(dropped.work);
  else if (kind === "labels") changeWork({ truth: dropped.truth });
  else if (kind === "recording" && use === "open") {
    openSource(source);
    keepFile(0, file);
  } else if (kind === "recording" && use === "example" && state.work) {
    addQuery({
      name: `like ${source.name}`,
      like: [{ source: addSource(file, source), file: "", start: 0, end: null }],
    });
  } else if (kind === "sound" && state.work) addQuery({ name: dropped.name, sound: addSource(file, source) });
  else {
    deleteUploads([source]);
    throw new Error(
      kind === "sound" ? `${file.name} is a taught sound; open a recording to search first.` : notOpened(file),
    );
  }
  return kind === "recording";
}

/** @param {File} file */
const notOpened = (file) => `${file.name} was not opened, as the page holds one recording at a time.`;
/** @param {File} file */
const isMedia = (file) => /^(audio|video)\//.test(file.type);

/** Recordings go first, so that labels and reviews that come with one find it. @param {File[]} files */
export async function openFiles(files, asExamples = false) {
  const problems = [];
  let hasRecording = false;
  if (state.microphone !== null) return notify("Stop the microphone before you open a file.");
  update({ notice: null });
  for (const file of files.toSorted((a, b) => Number(isMedia(b)) - Number(isMedia(a)) || b.size - a.size)) {
    try {
      if (hasRecording && !asExamples && isMedia(file)) problems.push(notOpened(file));
      else if (await take(file, asExamples ? "example" : hasRecording ? "skip" : "open")) hasRecording = true;
    } catch (error) {
      problems.push(error instanceof Error ? error.message : "");
    }
  }
  if (problems.length) notify(problems.join(" "));
}

/** @type {(files: File[]) => unknown} */
let picked = openFiles;

export function listenForFiles() {
  $("file").onchange = () => {
    const [files, onFiles] = [[...($("file").files ?? [])], picked];
    picked = openFiles;
    $("file").value = "";
    if (files.length) onFiles(files);
  };
  $("file").oncancel = () => (picked = openFiles);

  /** @param {DragEvent} event */
  const isOverExample = (event) => event.composedPath().includes($("drop-example"));
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    $("dropping").hidden = false;
    $("dropping").dataset.over = isOverExample(event) ? "example" : "open";
  });
  addEventListener("dragleave", (event) => event.relatedTarget || ($("dropping").hidden = true));
  addEventListener("drop", (event) => {
    $("dropping").hidden = true;
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    openFiles([...event.dataTransfer.files], isOverExample(event));
  });
}
