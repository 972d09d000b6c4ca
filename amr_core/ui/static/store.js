// The one owner of the page's state. Values are replaced and never changed, so that a watcher can
// tell by identity what is new.

import { areSame } from "./util.js";

export const FIRST_ROWS = { matches: 50, guesses: 8 }; // a long recording can match thousands of times

/** @type {Display} */
export const FIRST_DISPLAY = {
  focus: null,
  selected: null,
  file: "",
  view: null,
  sort: "score",
  by: "hour",
  grid: false,
  guesses: false,
  spectrogram: false,
  curves: false,
  unfolded: {},
};

/** All that belongs to one piece of work, and so must not carry over to the next. */
export const NO_WORK = {
  ...FIRST_DISPLAY,
  id: "",
  work: null,
  previous: null,
  undo: [],
  redo: [],
  answers: {},
  cue: null,
  stretch: null,
  shown: FIRST_ROWS,
  exporting: null,
  notice: null,
};

/** @type {State} */
const current = {
  ...NO_WORK,
  host: /** @type {Host} */ ({}),
  running: {},
  stale: false,
  sliding: false,
  uploading: null,
  microphone: null,
  offline: false,
  dark: false,
  narrow: false,
  plotly: false,
};

/** @type {Readonly<State>} */
export const state = current;
/** @type {{reads: () => unknown[], react: () => unknown, seen: unknown[] | null}[]} */
const watchers = [];
let isScheduled = false;

/** Watchers run once, after all the changes of one event. @param {Partial<State>} changes */
export function update(changes) {
  Object.assign(current, changes);
  if (isScheduled) return;
  isScheduled = true;
  queueMicrotask(() => {
    isScheduled = false;
    for (const watcher of watchers) {
      const values = watcher.reads();
      if (watcher.seen && areSame(values, watcher.seen)) continue;
      watcher.seen = values;
      watcher.react();
    }
  });
}

/** Call `react` whenever a value of `reads` has changed. @param {() => unknown[]} reads @param {() => unknown} react */
export function watch(reads, react) {
  watchers.push({ reads, react, seen: null });
  update({});
}

/** @param {unknown} error */
export const notify = (error) => update({ notice: error instanceof Error ? error.message : String(error) });
