// What follows from the state. Nothing here changes it.

import { state } from "./store.js";
import { areSame, closest, placeId } from "./util.js";

const COLOURS = 6;
const LEAST_GUESS = 0.005; // a lower score would show as 0.00
const TILES = 60;

export const queries = () => state.work?.queries ?? [];
/** The query that the visitor chose or put last. */
export const chosenQuery = () => queries().find(({ id }) => id === state.focus) ?? queries().at(-1);
export const isArchive = () => state.work?.sources[0].kind === "archive" && !state.work.sources[0].name;
export const encoder = () =>
  state.host.encoders.find(({ name }) => name === state.work?.encoder) ?? state.host.encoders[0];
/** @param {Query} query */
export const thresholdOf = (query) => query.threshold ?? encoder().threshold;
/** The name of a CSS variable. @param {Query} [query] */
export const colourOf = (query) => `--query-${((query?.id ?? 0) % COLOURS) + 1}`;
export const hasEdits = () => Object.values(state.work?.edits ?? {}).some(Boolean);
/** @param {Source} source */
export const isMissing = ({ kind, token }) => kind === "upload" && !token;

/** What an answer can be about: all that is searched, or the recording on the timeline. */
export function scopes() {
  const whole = [state.id, state.work?.encoder, state.work?.track, state.work?.channel].join();
  return { whole, file: `${whole},${state.file}` };
}

/** @param {keyof Parts} part @param {Query} [query] */
export const keyOf = (part, query) => (query ? `${part}/${query.id}` : part);

/** The latest answer about what is open, even if it is out of date. @param {string} key */
export function answerAt(key) {
  const [answer, { whole, file }] = [state.answers[key], scopes()];
  return answer && [undefined, whole, file].includes(answer.scope) ? answer : undefined;
}

/** @template {keyof Parts} Part @param {Part} part @param {Query} [query] @returns {Parts[Part] | undefined} */
export function valueOf(part, query) {
  return (answerAt(keyOf(part, query)) ?? (part === "overview" ? answerAt("preview") : undefined))?.value;
}

/** Of an archive's file, as the query last found it. @param {string} file @param {Query} [query] */
export const digestOf = (file, query) => (query && valueOf("ranking", query)?.digests?.[file]) ?? "";

export const answeredQueries = () => queries().filter((query) => valueOf("ranking", query));

/** The query on show. Until the chosen one is answered, the one before it stays. */
export function focus() {
  const [chosen, answered] = [chosenQuery(), answeredQueries()];
  if (!chosen || chosen.marks.length || answered.includes(chosen)) return chosen;
  return answered.find(({ id }) => id === state.previous) ?? chosen;
}

/**
 * A part that has a value for each place asked about, as a function of the place.
 * @template {"likenesses" | "tiles"} Part @param {Part} part @param {Query} query
 * @returns {(place: Place) => Parts[Part][number] | undefined}
 */
export function byPlace(part, query) {
  const { places = [], value = [] } = answerAt(keyOf(part, query)) ?? {};
  const values = new Map(places.map((place, at) => [placeId(place), value[at]]));
  return (place) => values.get(placeId(place));
}

/** @type {WeakMap<Query, {from: unknown[], rows: {matches: Row[], guesses: Row[], count: number}}>} */
const knownRows = new WeakMap();

/** The marks are listed among the matches, but `count` leaves the rejected out. @param {Query} query */
export function rowsOf(query) {
  const [ranking, threshold, known] = [valueOf("ranking", query), thresholdOf(query), knownRows.get(query)];
  const from = [ranking, threshold, state.sort];
  if (known && areSame(from, known.from)) return known.rows;
  const marks = new Map(query.marks.map((mark) => [mark.id, /** @type {Row} */ ({ ...mark, votes: null })]));
  /** @type {Row[][]} */
  const [matches, guesses] = [[], []];
  for (const candidate of ranking?.moments ?? []) {
    const id = placeId(candidate);
    const mark = marks.get(id) ?? marks.get(candidate.mark ?? "");
    const row = { ...candidate, id, label: "", found: { start: candidate.start, end: candidate.end } };
    if (mark) mark.votes = candidate.votes;
    else if (row.score >= threshold) matches.push(row);
    else if (row.score >= LEAST_GUESS) guesses.push(row);
  }
  for (const mark of marks.values()) matches.push({ ...mark, right: ranking?.truth?.marks[mark.id] });
  const files = new Map(ranking?.files.map(({ name }, at) => [name, at]));
  /** @param {Row} row */
  const order = (row) => files.get(row.file) ?? files.size;
  matches.sort((a, b) => (state.sort === "time" ? order(a) - order(b) : b.score - a.score) || a.start - b.start);
  const rows = { matches, guesses, count: matches.filter(({ verdict }) => verdict !== "rejected").length };
  knownRows.set(query, { from, rows });
  return rows;
}

/** The chosen row; or the one that has taken its place; or the first. */
export function selectedRow() {
  const [query, { selected }] = [focus(), state];
  if (!query) return undefined;
  const { matches, guesses } = rowsOf(query);
  if (!selected) return matches[0];
  /** @param {Row} row */
  const isChosen = ({ id }) => id === selected.id;
  const chosen = matches.find(isChosen) ?? guesses.find(isChosen);
  return (
    chosen ??
    closest(
      matches.filter(({ file }) => file === selected.file),
      selected,
    ) ??
    matches[0]
  );
}

/** The selected row, if it lies on the timeline. */
export function selectedHere() {
  const row = selectedRow();
  return row?.file === state.file ? row : undefined;
}

/** The rows that the list holds now. Guesses show by themselves when nothing matches. @param {Query} query */
export function listedRows(query) {
  const [{ matches, guesses }, selected] = [rowsOf(query), selectedRow()];
  /** @param {Row[]} rows @param {number} least */
  const first = (rows, least) => rows.slice(0, Math.max(least, selected ? rows.indexOf(selected) + 1 : 0));
  const showsGuesses = state.guesses || !matches.length || (selected && guesses.includes(selected));
  return {
    matches: first(matches, state.shown.matches),
    guesses: showsGuesses ? first(guesses, state.shown.guesses) : [],
  };
}

/** The page of the grid that holds the selected row. @param {Query} query */
export function tiledRows(query) {
  const [{ matches }, selected] = [rowsOf(query), selectedRow()];
  const first = TILES * Math.floor(Math.max(0, selected ? matches.indexOf(selected) : 0) / TILES);
  return {
    first,
    rows: matches.slice(first, first + TILES),
    before: matches[first - TILES],
    after: matches[first + TILES],
  };
}

/** For each member that voted for the selected moment, its span. @returns {Map<string, Span>} */
export function selectedVotes() {
  const [row, query] = [selectedHere(), focus()];
  const consensus = query && valueOf("consensus", query);
  if (!row?.found || !consensus) return new Map();
  const votes = closest(consensus.moments, row.found)?.votes ?? [];
  return new Map(votes.map(([index, start, end]) => [consensus.voters[index], { start, end }]));
}

/** The seconds that the timeline shows. @returns {Span} */
export function visibleSpan() {
  const duration = valueOf("overview")?.duration ?? 1;
  return state.view && state.view.end <= duration ? state.view : { start: 0, end: duration };
}
