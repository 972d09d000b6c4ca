// Which answers the screen needs, the most urgent first, and what each depends on.

import { withVerdicts } from "./actions.js";
import {
  answerAt,
  chosenQuery,
  encoder,
  focus,
  hasEdits,
  isArchive,
  isMissing,
  keyOf,
  listedRows,
  queries,
  scopes,
  thresholdOf,
  tiledRows,
  valueOf,
  visibleSpan,
} from "./reading.js";
import { state } from "./store.js";

const EXPLAINED_GUESSES = 100;
/** @type {Partial<Record<keyof Parts, EventName>>} */
const EVENTS = { overview: "encode", survey: "survey", export: "export" };

/** @type {WeakMap<object, number>} */
const numbers = new WeakMap();
let lastNumber = 0;

/** Stands for a large value in a stamp. Values are never changed, so identity will do. @param {object | null} value */
function numberOf(value) {
  if (value && !numbers.has(value)) numbers.set(value, ++lastNumber);
  return value && numbers.get(value);
}

/** @param {Need} need */
export const isAnswered = ({ key, stamp }) => answerAt(key)?.stamp === stamp;
/** @param {Need} need */
const succeeded = (need) => isAnswered(need) && !answerAt(need.key)?.error;
/** @param {Place[]} places */
const bare = (places) => places.map(({ file, start, end }) => ({ file, start, end }));

/**
 * @param {keyof Parts} part @param {"whole" | "file"} about @param {Query | undefined} query
 * @param {unknown[]} inputs @param {Partial<Need["request"]>} [more] @returns {Need}
 */
function need(part, about, query, inputs, more) {
  const scope = scopes()[about];
  const stamp = JSON.stringify([scope, state.work?.sources[0].token, inputs, more]);
  const request = { part, file: about === "file" ? state.file : "", ...more };
  return {
    key: keyOf(part, query),
    event: EVENTS[part] ?? "answer",
    scope,
    stamp,
    queries: query ? [query] : [],
    request,
  };
}

/** @param {Work} work @param {Query} query @param {unknown} encoded How much of the recording is; undefined for none. */
function* queryNeeds(work, query, encoded) {
  const used = [...query.like, ...query.unlike].map(({ source }) => work.sources[source]);
  if (query.sound !== null) used.push(work.sources[query.sound]);
  if (used.some(isMissing)) return;
  const asked = [query.name, query.text, numberOf(query.like), used.map(({ token }) => token)];
  if (isArchive()) {
    const survey = need("survey", "whole", query, [asked, Math.min(thresholdOf(query), encoder().threshold)]);
    if (succeeded(survey) || !state.sliding) yield survey;
    if (!succeeded(survey)) return;
    asked.push(survey.stamp, valueOf("survey", query) ?? "");
  } else if (encoded === undefined) return;

  const fused = [asked, work.without, work.iou, work.method, isArchive() || encoded];
  const reviewed = [fused, numberOf(query.marks)];
  const finished = [reviewed, thresholdOf(query), work.edits];
  const isFocus = query === focus() || query === chosenQuery();
  yield need("ranking", "whole", query, [reviewed, numberOf(work.truth), query.label]);
  if (encoded !== undefined) {
    yield need("consensus", "file", query, [fused, encoded]);
    if (isFocus) yield need("members", "file", query, [asked, encoded]);
  }
  if (hasEdits()) yield need("edited", "whole", query, finished);
  const ranking = valueOf("ranking", query);
  if (query !== focus() || !ranking) return;
  const { label } = ranking.truth ?? {};
  if (label && encoded !== undefined)
    yield need("ious", "file", query, [asked, encoded, numberOf(work.truth)], { label });
  if (isArchive()) yield need("counts", "whole", query, finished, { by: state.by });
  const [guesses, tiles] = [listedRows(query).guesses.slice(0, EXPLAINED_GUESSES), tiledRows(query).rows];
  if (guesses.length) yield need("likenesses", "whole", query, [], { places: bare(guesses) });
  if (state.grid && tiles.length) yield need("tiles", "whole", query, [], { places: bare(tiles) });
}

/** @returns {Need[]} */
export function needs() {
  const { work, file, exporting } = state;
  if (!work || isMissing(work.sources[0])) return [];
  const overview = need("overview", "file", undefined, []);
  const shown = file ? valueOf("overview") : undefined;
  const encoded = succeeded(overview) ? "all" : shown?.partial && shown.duration;
  const all = file ? [overview] : [];
  const preview = state.running.encode?.need.stamp === overview.stamp && state.running.encode.progress?.preview;
  if (preview && !isAnswered(overview)) all.push(need("preview", "file", undefined, [preview]));
  const [first, shownQuery] = [chosenQuery(), focus()];
  for (const query of new Set(first ? [first, ...queries()] : [])) all.push(...queryNeeds(work, query, encoded));
  if (encoded !== undefined) {
    if (state.spectrogram)
      all.push(need("spectrogram", "file", undefined, [encoded], { places: [{ ...visibleSpan(), file }] }));
    if (!isArchive()) all.push(need("sounds", "file", undefined, [encoded]));
  }
  // An export waits for the screen, so that it never holds other moments than those shown.
  if (exporting && shownQuery && all.every(isAnswered)) {
    const exported = exporting === "sound" ? [withVerdicts(shownQuery)] : queries();
    all.push({ ...need("export", "whole", undefined, [], { kind: exporting, by: state.by }), queries: exported });
  }
  return all;
}
