// What a visitor can do to the work. Each action only changes the state.

import {
  digestOf,
  focus,
  isArchive,
  listedRows,
  queries,
  rowsOf,
  selectedRow,
  valueOf,
  visibleSpan,
} from "./reading.js";
import { FIRST_ROWS, notify, state, update } from "./store.js";
import { areSame, clamp, formatSpan, placeId, randomId, toMillisecond } from "./util.js";

const UNDO_STEPS = 500;
const SHORTEST_VIEW = 1; // seconds
const SHORTEST_MOMENT = 0.02;

/** @param {Partial<Work>} changes */
export function changeWork(changes) {
  if (state.work) update({ work: { ...state.work, ...changes } });
}

/** @param {Query[]} changed */
function changeQueries(changed) {
  update({ undo: [...state.undo.slice(-UNDO_STEPS), queries()], redo: [] });
  changeWork({ queries: changed });
}

/** @param {Query} query @param {Partial<Query>} changes */
const replaced = (query, changes) => queries().map((each) => (each.id === query.id ? { ...each, ...changes } : each));

/** A setting, which Undo leaves alone. @param {Pick<Query, "threshold"> | Pick<Query, "label">} changes */
export function adjustQuery(changes) {
  const query = focus();
  if (query) changeWork({ queries: replaced(query, changes) });
}

/** @param {"undo" | "redo"} direction */
export function stepHistory(direction) {
  const other = direction === "undo" ? "redo" : "undo";
  const [now, then] = [queries(), state[direction].at(-1)];
  if (!then) return;
  update({ [direction]: state[direction].slice(0, -1), [other]: [...state[other], now], stretch: null });
  const restored = then.map((query) => {
    const present = now.find(({ id, name }) => id === query.id && name === query.name);
    const marks = present?.marks ?? [];
    const changed =
      query.marks.find((mark) => !marks.includes(mark)) ?? marks.find((mark) => !query.marks.includes(mark));
    if (changed) update({ focus: query.id, selected: changed });
    return present ? { ...query, threshold: present.threshold, label: present.label } : query;
  });
  changeWork({ queries: restored });
}

// Queries

/** Ask for answers again. @param {(key: string, answer: Answer) => unknown} isDropped */
export function dropAnswers(isDropped) {
  update({ answers: Object.fromEntries(Object.entries(state.answers).filter((entry) => !isDropped(...entry))) });
}

/** @param {Query} query */
export function focusOn(query) {
  update({ previous: focus()?.id ?? null });
  update({ focus: query.id, selected: null, stretch: null, shown: FIRST_ROWS, guesses: false });
}

/** @param {Partial<Query> & {name: string}} fields */
export function addQuery(fields) {
  let kept = queries();
  if (kept.length === state.host.queries) {
    const oldest = kept.find(({ marks, outdated }) => !marks.length && !outdated.length);
    if (!oldest) return notify(`All ${kept.length} queries have verdicts. Remove one to make room.`);
    kept = kept.filter((query) => query !== oldest);
  }
  let [id, name] = [0, fields.name];
  while (kept.some((query) => query.id === id)) id++;
  for (let copy = 2; kept.some((query) => query.name === name); copy++) name = `${fields.name} (${copy})`;
  const query = {
    text: "",
    like: [],
    unlike: [],
    sound: null,
    threshold: null,
    marks: [],
    outdated: [],
    label: null,
    ...fields,
    id,
    name,
  };
  dropAnswers((key) => key.endsWith(`/${id}`));
  update({ focus: focus()?.id ?? null, notice: null });
  changeQueries([...kept, query]);
  focusOn(query);
}

/** A query that is there already is shown, and in an archive put again. @param {string} typed */
export function search(typed) {
  const text = typed.trim().replace(/\s+/g, " ");
  if (!text) return notify("Describe a sound, such as “a dog barks” or “rain without thunder”.");
  const known = queries().find(({ name }) => name === text);
  if (!known) return addQuery({ name: text, text });
  dropAnswers((key, { error }) => error || key.startsWith("survey") || (isArchive() && key === "overview"));
  update({ notice: null, ...(isArchive() && { file: "" }) });
  focusOn(known);
}

/** @param {Query} query */
export const removeQuery = (query) => changeQueries(queries().filter((other) => other !== query));

/** @param {Place} place @returns {Clip} */
const clipAt = ({ file, start, end }) => ({ source: 0, file, start, end, digest: digestOf(file, focus()) });

/** The selected stretch, or else the selected moment. @returns {Place | undefined} */
export const selectedPlace = () => (state.stretch ? { ...state.stretch, file: state.file } : selectedRow());

export function findSimilar() {
  const place = selectedPlace();
  if (!place) return;
  addQuery({ name: `like ${isArchive() ? `${place.file} ` : ""}${formatSpan(place)}`, like: [clipAt(place)] });
}

/** The query with its latest verdicts as examples. @param {Query} query @returns {Query} */
export function withVerdicts(query) {
  const room = state.host.clips - query.like.length - query.unlike.length;
  const marks = query.marks
    .filter(({ label }) => !label)
    .toReversed()
    .slice(0, room);
  /** @param {Verdict} verdict */
  const clips = (verdict) => marks.filter((mark) => mark.verdict === verdict).map(clipAt);
  return { ...query, like: [...query.like, ...clips("accepted")], unlike: [...query.unlike, ...clips("rejected")] };
}

/** Unlike re-ranking, this can find what the first search did not propose. */
export function searchWithVerdicts() {
  const query = focus();
  if (query) addQuery({ ...withVerdicts(query), name: `${query.name}, taught`, threshold: null });
}

// Moments

/** What a click does: select, bring into view, and play. @param {Row} row @param {Query} [query] */
export function choose(row, query = focus()) {
  const { id, file, start, end } = row;
  if (file !== state.file) update({ file, view: null });
  update({
    focus: query?.id,
    selected: { id, file, start, end },
    stretch: null,
    cue: { file, start, end, reveal: true },
  });
}

/** Choose the next or the previous row. The first step plays the best one. @param {number} by */
export function step(by) {
  const [query, row] = [focus(), selectedRow()];
  if (!query) return;
  const { matches, guesses } = rowsOf(query);
  const rows = listedRows(query).guesses.length ? [...matches, ...guesses] : matches;
  const next = rows[row && state.selected ? rows.indexOf(row) + by : 0];
  if (next) choose(next);
}

/** A row that is edited counts as accepted. @param {Row} row @param {Partial<Mark> | null} changes */
function mark(row, changes) {
  const query = focus();
  if (!query) return;
  const { id, file, start, end, found, score, label } = row;
  const marks = query.marks.filter((other) => other.id !== id);
  const digest = query.marks.find((other) => other.id === id)?.digest ?? digestOf(file, query);
  if (changes) marks.push({ id, file, start, end, found, score, label, digest, verdict: "accepted", ...changes });
  changeQueries(replaced(query, { marks }));
  update({ selected: { id, file, start, end }, stretch: null });
}

/** A verdict counts only while its file has the content that it was given on. */
export function sortOutMarks() {
  const sorted = queries().map((query) => {
    /** @param {Mark} mark */
    const isCurrent = ({ file, digest }) => digest === digestOf(file, query);
    const leaving = query.marks.filter((each) => each.digest && digestOf(each.file, query) && !isCurrent(each));
    const returning = query.outdated.filter(isCurrent);
    if (!leaving.length && !returning.length) return query;
    const marks = [...query.marks.filter((each) => !leaving.includes(each)), ...returning];
    return { ...query, marks, outdated: [...query.outdated.filter((each) => !isCurrent(each)), ...leaving] };
  });
  if (!areSame(sorted, queries())) changeWork({ queries: sorted });
}

/** For a file that has only grown, say. @param {boolean} areUsed Or else they go. */
export function settleOutdated(areUsed) {
  const query = focus();
  if (!query) return;
  const renewed = query.outdated
    .filter(({ id }) => areUsed && !query.marks.some((other) => other.id === id))
    .map((each) => ({ ...each, digest: digestOf(each.file, query) }));
  changeQueries(replaced(query, { marks: [...query.marks, ...renewed], outdated: [] }));
}

/** Give a verdict and play the next moment that has none. @param {Verdict} verdict */
export function judge(verdict, row = selectedRow()) {
  const query = focus();
  if (!query || !row) return;
  const { matches, guesses } = rowsOf(query);
  /** @param {Row[]} rows */
  const open = (rows) => {
    const at = rows.indexOf(row);
    return [...rows.slice(at + 1), ...rows.slice(0, Math.max(at, 0))].find((other) => !other.verdict);
  };
  const isGuess = guesses.includes(row);
  const next = isGuess && state.guesses ? open(guesses) : (open(matches) ?? (isGuess ? open(guesses) : undefined));
  mark(row, { verdict });
  if (next) choose(next);
}

/** A click on the verdict that a row has already withdraws it. @param {Verdict} verdict @param {Row} row */
export const toggleVerdict = (verdict, row) => (row.verdict === verdict ? mark(row, null) : judge(verdict, row));

/** @param {string} label */
export function relabel(label) {
  const row = selectedRow();
  if (row) mark(row, { label: label.trim() === focus()?.name ? "" : label.trim() });
}

/** Move one edge of the selected stretch or moment. @param {keyof Span} edge @param {number} time */
export function moveEdge(edge, time) {
  const [place, row, duration] = [selectedPlace(), selectedRow(), valueOf("overview")?.duration];
  if (!place || !duration || place.file !== state.file) return;
  const [low, high] = edge === "start" ? [0, place.end - SHORTEST_MOMENT] : [place.start + SHORTEST_MOMENT, duration];
  const moved = { [edge]: clamp(toMillisecond(time), low, high) };
  if (state.stretch) update({ stretch: { ...state.stretch, ...moved } });
  else if (row) mark(row, moved);
}

/** @param {Span} span */
export const selectStretch = ({ start, end }) =>
  update({ stretch: { start: toMillisecond(start), end: toMillisecond(end) } });

/** Add the selected stretch as a moment that the search missed. */
export function addMoment() {
  if (!state.stretch) return;
  if (!focus()) return notify("Search for the sound first; the moment is added to that query.");
  const place = { ...state.stretch, file: state.file };
  mark({ ...place, id: `${placeId(place)}+${randomId()}`, score: 1, votes: null, found: null, label: "" }, {});
}

// The timeline's view

export const visibleSeconds = () => visibleSpan().end - visibleSpan().start;

/** @param {number} from @param {number} seconds */
export function showSpan(from, seconds) {
  const duration = valueOf("overview")?.duration ?? 0;
  const length = Math.max(seconds, SHORTEST_VIEW);
  const start = clamp(from, 0, duration - length);
  update({ view: length < duration ? { start, end: Math.min(start + length, duration) } : null });
}

/** @param {Span} span @param {number} length */
export const showAround = ({ start, end }, length) => showSpan((start + end - length) / 2, length);
/** @param {number} share */
export const pan = (share) => showSpan(visibleSpan().start + share * visibleSeconds(), visibleSeconds());

/**
 * `time` keeps its place on the screen; by default the selection, or else the middle.
 * @param {number} factor @param {number} [time]
 */
export function zoom(factor, time) {
  const [{ start, end }, place] = [visibleSpan(), selectedPlace()];
  const middle = place?.file === state.file ? (place.start + place.end) / 2 : -1;
  time ??= middle > start && middle < end ? middle : (start + end) / 2;
  const length = Math.max((end - start) * factor, SHORTEST_VIEW);
  showSpan(time - ((time - start) * length) / (end - start), length);
}

export function zoomToSelection() {
  const place = selectedPlace();
  if (place?.file === state.file) showAround(place, 1.5 * (place.end - place.start));
}
