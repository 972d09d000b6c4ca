// Calls to the server. Addresses are relative, so the page also works under a proxy's prefix.

import { pageData } from "./util.js";

const HUB = "https://huggingface.co";
const LOST = "The server cannot be reached.";

// Around a ZeroGPU Space, the Hub's frame hands out headers that charge the visitor's own quota.
let hubHasHeaders = false;
addEventListener("message", ({ origin, data }) => {
  hubHasHeaders ||= origin === HUB && data === "supports-zerogpu-headers";
});
if (parent !== window && location.hostname.endsWith(".hf.space")) {
  parent.postMessage("supports-zerogpu-headers", HUB);
}

function quotaHeaders() {
  if (!hubHasHeaders) return {};
  const { port1, port2 } = new MessageChannel();
  parent.postMessage("zerogpu-headers", HUB, [port2]);
  return new Promise((resolve) => (port1.onmessage = ({ data }) => resolve(data)));
}

/** @param {string} address @param {RequestInit} [options] */
async function request(address, options) {
  const response = await fetch(address, options).catch(() => Promise.reject(new Error(LOST)));
  if (response.status === 503) throw new Error("The server is busy; try again in a moment.");
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/**
 * Run a job of Gradio's queue. `watch` is given the queue's messages on the way.
 * @param {string} name @param {object} values @param {(message: QueueMessage) => void} [watch]
 */
export async function job(name, values, watch) {
  const session = crypto.getRandomValues(new Uint32Array(4)).join("-");
  await request("gradio_api/queue/join", {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(await quotaHeaders()) },
    body: JSON.stringify({
      fn_index: pageData.jobs[name],
      session_hash: session,
      data: [JSON.stringify(values)],
    }),
  });
  const stream = new EventSource(`gradio_api/queue/data?session_hash=${session}`);
  return new Promise((resolve, reject) => {
    stream.onerror = () => reject(new Error(LOST));
    stream.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.msg !== "process_completed") watch?.(message);
      else if (message.success) resolve(JSON.parse(message.output.data[0]));
      else reject(new Error(message.output.error ?? "Something went wrong on the server."));
    };
  }).finally(() => stream.close());
}

/**
 * Resolves to the upload's token. Unlike fetch, XMLHttpRequest reports its progress.
 * @param {File} file
 * @param {(share: number) => void} progress
 * @param {AbortSignal} signal
 * @returns {Promise<string>}
 */
export function upload(file, progress, signal) {
  const form = new FormData();
  const sending = new XMLHttpRequest();
  form.append("files", file);
  signal.onabort = () => sending.abort();
  return new Promise((resolve, reject) => {
    sending.upload.onprogress = ({ loaded, total }) => progress(loaded / total);
    sending.onerror = sending.onabort = () => reject(new Error("The upload was cut off."));
    sending.onload = () => {
      if (sending.status === 200) resolve(JSON.parse(sending.responseText)[0]);
      else reject(new Error(sending.responseText));
    };
    sending.open("POST", "gradio_api/upload");
    sending.send(form);
  });
}

/**
 * Resolves to a token for an example, a file of the archive, or with no name all the archive.
 * @param {"examples" | "archive"} collection @returns {Promise<string>}
 */
export async function openHosted(collection, name = "") {
  const response = await request(`hosted/${collection}?${new URLSearchParams({ name })}`, { method: "POST" });
  return response.json();
}

/**
 * A piece of a recording, as FLAC.
 * @param {string} token
 * @param {AudioSelection} selection
 * @param {number} start
 * @param {number} seconds
 */
export async function sound(token, { track, channel }, start, seconds) {
  const values = Object.entries({ start, seconds, track, channel }).filter(([, value]) => value !== null);
  const query = values.map((pair) => pair.join("=")).join("&");
  return (await request(`sources/${token}/sound?${query}`)).arrayBuffer();
}

/**
 * Failure needs no notice: a source expires anyway.
 * @param {string} token @param {string} method
 */
function signalSource(token, method) {
  if (token) fetch(`sources/${token}`, { method, keepalive: true }).catch(() => {});
}

/** @param {string} token */
export const keepAlive = (token) => signalSource(token, "PUT");
/** @param {string} token */
export const closeSource = (token) => signalSource(token, "DELETE");
