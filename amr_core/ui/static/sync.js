// Keeps the answers in step with the work. Each of the server's events has one job at a time, so
// a dragged slider costs only the positions that there is time for.

import { changeWork, dropAnswers } from "./actions.js";
import { isAnswered, needs } from "./needs.js";
import { answerAt, isArchive, queries, valueOf } from "./reading.js";
import { call, submit } from "./server.js";
import { state, update, watch } from "./store.js";

const RETRY = 2000; // milliseconds
const KEEP_ALIVE = 5 * 60 * 1000; // well within an upload's lifetime
const TURNED_DOWN = { error: "The server is busy, or has met a fault." };

/** @type {Partial<Record<EventName, () => void>>} */
const stoppers = {};

/** Tell the server that the uploads are in use, and note those that it has lost. */
export async function checkUploads() {
  /** @type {string[]} */
  const gone = await call("keep_alive", {
    tokens: state.work?.sources.map(({ token }) => token).filter(Boolean) ?? [],
  });
  const sources = state.work?.sources.map((source) =>
    gone.includes(source.token) ? { ...source, token: "" } : source,
  );
  if (gone.length) changeWork({ sources });
}

/** @param {EventName} event @param {State["running"][EventName]} job */
const setRunning = (event, job) => update({ running: { ...state.running, [event]: job } });
/** @param {Need} need */
const current = (need) => needs().find(({ key }) => key === need.key);

/** @param {Need} need @param {Answer} answer */
function store(need, answer) {
  const { key, scope, stamp, request } = need;
  const query = queries().find(({ id, name }) => id === need.queries[0]?.id && name === need.queries[0].name);
  if (current(need)?.scope !== scope || (need.queries.length && !query)) return;
  if (answer.again) return dropAnswers((other) => other.startsWith("survey"));
  if (answer.error && key === "overview" && !isArchive()) update({ answers: {} }); // those of a preview
  const wasNeverAnswered = request.part === "ranking" && !valueOf("ranking", query);
  if (answer.error && answer !== TURNED_DOWN && wasNeverAnswered && !query?.marks.length && !query?.outdated.length) {
    changeWork({ queries: queries().filter((other) => other !== query) });
    return update({ notice: answer.error });
  }
  update({ answers: { ...state.answers, [key]: { scope, stamp, places: request.places, ...answer } } });
}

/** @param {Need[]} batch All of one event, about the same queries. */
async function run(batch) {
  const [need] = batch;
  const { event } = need;
  setRunning(event, { need, progress: null });
  const { work } = state;
  const asked = need.queries.map((query) => ({ ...query, listing: valueOf("survey", query) }));
  const isReady = await checkUploads().then(
    () => state.work?.sources === work?.sources && Boolean(current(need)),
    () => false,
  );
  if (isReady && !isAnswered(need)) {
    const partial = event === "answer" && !isArchive() && !answerAt("overview");
    const request = {
      work: { ...work, queries: asked, partial },
      needs: Object.fromEntries(batch.map((each) => [each.key, each.request])),
    };
    const job = submit(event, request, (progress) => setRunning(event, { need, progress }));
    stoppers[event] = job.stop;
    const answers = await job.answers;
    delete stoppers[event];
    for (const each of batch) {
      const answer = answers ? answers[each.key] : TURNED_DOWN;
      if (answer) store(each, answer);
    }
  }
  setRunning(event, undefined);
}

/** Stop long work. Its answer says so, and so it is not asked for again. @param {Need} need */
export function stop(need) {
  const error = need.event === "encode" ? "The encoding was stopped." : "The search was stopped.";
  store(need, { error, stopped: true });
}

function sync() {
  const wanted = needs().filter((need) => !isAnswered(need));
  if (state.stale !== Boolean(wanted.length)) update({ stale: !state.stale });
  for (const event of /** @type {EventName[]} */ (["encode", "survey", "answer", "export"])) {
    const [waiting, running] = [wanted.filter((need) => need.event === event), state.running[event]?.need];
    if (running) {
      const isWanted = waiting.some(({ key, stamp }) => key === running.key && stamp === running.stamp);
      if (!isWanted && (event === "encode" || event === "survey")) stoppers[event]?.();
    } else if (waiting.length && !state.offline) {
      const [first] = waiting;
      const isBatched = event === "answer" && first.queries.length;
      run(isBatched ? waiting.filter((need) => need.queries[0] === first.queries[0]) : [first]);
    }
  }
}

/** The answers that the screen needs and that failed. */
export const failures = () =>
  needs()
    .filter(isAnswered)
    .flatMap(({ key }) => (answerAt(key)?.error ? [state.answers[key]] : []));

export function keepInStep() {
  watch(() => Object.values(state), sync);
  const check = () => checkUploads().catch(() => {});
  setInterval(() => state.offline && check(), RETRY);
  setInterval(check, KEEP_ALIVE);
  addEventListener("pageshow", check);
  addEventListener("online", check);
}
