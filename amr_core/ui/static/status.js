// What the page says about work under way, and about failures.

import { $, formatTime } from "./util.js";

/** @param {string} [text] */
export function notify(text) {
  $("notice").hidden = !text;
  $("notice").textContent = text ?? "";
}

/**
 * With no text the bar goes; with no share it shows only that something is happening.
 * @param {string} [text] @param {number} [share]
 */
export function busy(text, share) {
  $("busy").hidden = !text;
  $("busy-text").textContent = text ?? "";
  $("busy-bar").classList.toggle("endless", share === undefined);
  $("busy-bar").style.setProperty("--share", String(Math.min(share ?? 0, 1)));
}

/**
 * Show a message of the queue about a job that `verb` names.
 * @param {string} verb @param {QueueMessage} message
 */
export function report(verb, { msg, rank, progress_data: progress }) {
  if (msg === "estimation" && rank > 0) busy(`Waiting, with ${rank} ahead in the queue`);
  if (msg === "process_starts") busy(verb);
  if (msg !== "progress" || !progress[0]?.index) return;
  const { index, length } = progress[0];
  if (length) busy(`${verb} ${formatTime(Math.min(index, length), 0)} of ${formatTime(length, 0)}`, index / length);
  else busy(`${verb} ${formatTime(index, 0)}`);
}

/**
 * The same function, with its failures shown to the visitor.
 * @template {unknown[]} Values
 * @template {unknown} Outcome
 * @param {(...values: Values) => Outcome | Promise<Outcome>} work
 * @returns {(...values: Values) => Promise<Outcome>}
 */
export function showingErrors(work) {
  return async (...values) => {
    try {
      return await work(...values);
    } catch (error) {
      notify(error.message);
      return undefined;
    }
  };
}
