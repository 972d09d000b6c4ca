// Keeps the work in the visitor's browser, so that it outlives a reload and the server.

import { FIRST_DISPLAY, notify, state } from "./store.js";

const PREFIX = `amr:${location.pathname}:`;
const OPEN = `${PREFIX}open`;
const PARTS = `${PREFIX}parts`; // of takes that are being recorded
const MOST_UNREVIEWED = 8; // earlier pieces of work that are kept though they hold no verdict
const LARGEST_COPY = 200 * 2 ** 20; // bytes of a file, except a microphone's take
export const MICROPHONE = "microphone";

/**
 * A browser may refuse all storage, as in another site's frame.
 * @template T @param {() => T} use
 */
function tried(use) {
  try {
    return use();
  } catch {
    return undefined;
  }
}

/** @param {string} id @returns {Saved | undefined} */
export function load(id) {
  const saved = tried(() => JSON.parse(localStorage.getItem(PREFIX + id) ?? ""));
  return saved?.work.version <= state.host.version ? saved : undefined;
}

/** The newest first. */
export function savedWork() {
  const keys = tried(() => Object.keys(localStorage))?.filter((key) => key.startsWith(PREFIX)) ?? [];
  return keys.flatMap((key) => load(key.slice(PREFIX.length)) ?? []).sort((a, b) => b.time - a.time);
}

/** What this tab had open. */
export const loadOpen = () => load(tried(() => sessionStorage.getItem(OPEN)) ?? "");
/** @param {Work} work */
export const verdictCount = (work) => work.queries.flatMap(({ marks, outdated }) => [...marks, ...outdated]).length;
/** Whether it holds something that exists nowhere else. @param {Work} work */
export const isIrreplaceable = (work) => verdictCount(work) > 0 || work.sources[0].name.startsWith(MICROPHONE);

let hasWarned = false;

export function save() {
  const { id, work } = state;
  tried(() => sessionStorage.setItem(OPEN, id));
  if (!work) return;
  const display = Object.fromEntries(
    Object.keys(FIRST_DISPLAY).map((key) => [key, state[/** @type {keyof Display} */ (key)]]),
  );
  const isSaved = tried(
    () => (localStorage.setItem(PREFIX + id, JSON.stringify({ id, time: Date.now(), work, display })), true),
  );
  if (isSaved || hasWarned || !verdictCount(work)) return;
  hasWarned = true;
  notify("This browser does not let the page keep your verdicts. Save the review before you leave.");
}

/** Call back when another tab changes the same work. @param {(work: Work) => void} changed */
export function onOtherTab(changed) {
  addEventListener("storage", ({ key }) => {
    const work = key === PREFIX + state.id ? load(state.id)?.work : undefined;
    if (work && JSON.stringify(work) !== JSON.stringify(state.work)) changed(work);
  });
}

/** @param {string} id */
export function forget(id) {
  tried(() => localStorage.removeItem(PREFIX + id));
  return withFiles((files) => files.delete(IDBKeyRange.bound([id], [id, Infinity])));
}

export function forgetOldest() {
  const unreviewed = savedWork().filter(({ work }) => !isIrreplaceable(work));
  for (const { id } of unreviewed.slice(MOST_UNREVIEWED)) forget(id);
}

/**
 * Resolves to the request's result once it is written, or to undefined.
 * @param {(files: IDBObjectStore) => IDBRequest} use
 */
function withFiles(use) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("amr", 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore("files");
    opening.onerror = reject;
    opening.onsuccess = () => {
      const transaction = opening.result.transaction("files", "readwrite");
      const request = use(transaction.objectStore("files"));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = reject;
      opening.result.close();
    };
  }).catch(() => undefined);
}

/** Keep a copy of the work's source number `index`, if it is small. @param {number} index @param {File} file */
export async function keepFile(index, file) {
  const key = [state.id, index];
  if (file.size <= LARGEST_COPY || file.name.startsWith(MICROPHONE)) await withFiles((files) => files.put(file, key));
}

/** @param {number} index @returns {Promise<File | undefined>} */
export const keptFile = (index) => withFiles((files) => files.get([state.id, index]));

/** @param {File} part It has the name of its take. @param {number} index */
export const keepPart = (part, index) => withFiles((files) => files.put(part, [PARTS, part.name, index]));

/** In order, take after take. @returns {Promise<File[] | undefined>} */
export const keptParts = () => withFiles((files) => files.getAll(IDBKeyRange.bound([PARTS], [PARTS, []])));

/** @param {string} name */
export const forgetParts = (name) =>
  withFiles((files) => files.delete(IDBKeyRange.bound([PARTS, name], [PARTS, name, Infinity])));
