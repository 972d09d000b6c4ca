// Calls to the server, all through what `gr.HTML` hands to its script.

import { state, update } from "./store.js";
import { randomId } from "./util.js";

const LOST = "The server cannot be reached.";
const LEAST_PIECE = 4 * 2 ** 20; // bytes
/** By HTTP status. @type {Record<string, string>} */
const REFUSALS = {
  413: "it is larger than the server or its proxy allows",
  507: "the server has no room; try again later",
};
const QUIET = 2000; // milliseconds without a message, after which a job is looked into

/** @type {Gradio} */
let gradio;
/** @type {Map<string, Job>} */
const jobs = new Map();

/** @param {Gradio} given */
export function connect(given) {
  gradio = given;
  gradio.watch("value", () => {
    const { id, progress, answers } = JSON.parse(gradio.props.value);
    const job = jobs.get(id);
    if (!job) return void (answers || call("stop", { job: id }).catch(() => {})); // it was stopped while it waited
    job.lastMessage = performance.now();
    if (answers) job.end(answers);
    else if (progress) job.onProgress(progress);
  });
  addEventListener("amr-failed", (event) => {
    for (const job of jobs.values()) if (job.event === /** @type {CustomEvent} */ (event).detail) job.end(null);
  });
  setInterval(async () => {
    if (![...jobs.values()].some(({ lastMessage }) => performance.now() - lastMessage > QUIET)) return;
    // A job that joins just as Gradio closes its stream gets no message until another event opens it.
    await call("keep_alive", { tokens: [] }).then(
      () => gradio.trigger("wake"),
      () => {},
    );
  }, QUIET);
}

/** A server function. It also notes whether the server can be reached. @param {string} name @param {object} values */
export async function call(name, values) {
  const reply = await gradio.server[name](values);
  if (state.offline === Boolean(reply)) update({ offline: !reply });
  if (!reply || reply.error) throw new Error(reply?.error ?? LOST);
  return reply.value;
}

/**
 * Queue a job. Its `answers` are null if Gradio turned it down, and empty once it is stopped.
 * @param {EventName} event @param {object} request @param {(progress: Progress) => void} onProgress
 */
export function submit(event, request, onProgress) {
  const id = randomId();
  /** @type {Promise<Record<string, Reply> | null>} */
  const answers = new Promise((end) => jobs.set(id, { event, lastMessage: performance.now(), onProgress, end }));
  gradio.trigger(event, { job: JSON.stringify({ ...request, id, visitor: state.id }) });
  const stop = () => {
    jobs.get(id)?.end({});
    call("stop", { job: id }).catch(() => {});
  };
  return { answers: answers.finally(() => jobs.delete(id)), stop };
}

/** Resolves to its path on the server. @param {Blob} piece @param {string} name */
async function uploadPiece(piece, name) {
  try {
    // Gradio gives equal files with equal names one path, and visitors must be kept apart.
    return (await gradio.upload(new File([piece], randomId()))).path;
  } catch (error) {
    // The rest of the message may be a proxy's HTML.
    const status = /^HTTP (\d+)/.exec(error instanceof Error ? error.message : "")?.[1] ?? "";
    throw new Error(`${name} was not uploaded: ${REFUSALS[status] ?? "the server cannot be reached"}.`, {
      cause: error,
    });
  }
}

/**
 * In pieces, since Gradio's upload tells no progress and cannot be stopped. A later upload stops an
 * earlier one, as does clearing `state.uploading`.
 * @param {File} file @param {string} name @returns {Promise<Source>}
 */
export async function upload(file, name) {
  const [id, length] = [randomId(), Math.max(LEAST_PIECE, Math.ceil(file.size / 100))];
  /** @type {Source | undefined} */
  let begun;
  try {
    do {
      const start = begun?.size ?? 0;
      update({ uploading: { id, name, share: start ? start / file.size : undefined } });
      const path = await uploadPiece(file.slice(start, start + length), name);
      begun = /** @type {Source} */ (await call("receive", { path, name, begun }));
      if (state.uploading?.id !== id) throw new Error(`The upload of ${name} was stopped.`);
    } while (begun.size < file.size);
    return begun;
  } catch (error) {
    deleteUploads(begun ? [begun] : []);
    throw error;
  } finally {
    if (state.uploading?.id === id) update({ uploading: null });
  }
}

/** Failure needs no notice, as they expire anyway. @param {Source[]} sources */
export function deleteUploads(sources) {
  const tokens = sources.map(({ token }) => token).filter(Boolean);
  if (tokens.length) call("close", { tokens }).catch(() => {});
}

/** Where Gradio serves a file of its folder. @param {string} path */
export function addressOf(path) {
  return new URL(`gradio_api/file=${path.split("/").map(encodeURIComponent).join("/")}`, document.baseURI).href;
}
