// Work under way, and notices. Most notices follow from the state, and so go with their cause.

import { dropAnswers, settleOutdated } from "./actions.js";
import { $, box, button, element, iconButton, refill } from "./dom.js";
import { reopening } from "./opening.js";
import { focus, isMissing } from "./reading.js";
import { state, update, watch } from "./store.js";
import { failures, stop } from "./sync.js";
import { count, formatTime } from "./util.js";

/** @returns {{text: string, share?: number, halt?: () => void} | undefined} */
function activity() {
  const { encode, survey } = state.running;
  const { uploading } = state;
  if (uploading)
    return { text: `Uploading ${uploading.name}`, share: uploading.share, halt: () => update({ uploading: null }) };
  const job = survey ?? encode;
  if (!job) return state.exporting ? { text: "Exporting" } : undefined;
  const { need, progress } = job;
  const verb = survey ? `Searching the archive for “${need.queries[0].name}”` : "Encoding";
  const halt = () => stop(need);
  if (!progress) return { text: verb, halt };
  const { done, total } = progress;
  const seconds = total ? `${formatTime(Math.min(done, total), 0)} of ${formatTime(total, 0)}` : formatTime(done, 0);
  const text = survey ? `${verb}: file ${Math.min(Math.floor(done) + 1, total)} of ${total}` : `${verb} ${seconds}`;
  return { text, share: total ? done / total : undefined, halt };
}

function renderActivity() {
  const { text, share, halt } = activity() ?? {};
  $("busy").hidden = !text;
  $("busy-text").textContent = text ?? "";
  $("busy-bar").classList.toggle("endless", share === undefined);
  $("busy-bar").style.setProperty("--share", String(Math.min(share ?? 0, 1)));
  $("stop").hidden = !halt;
  $("stop").onclick = halt ?? null;
}

/** @param {string} kind @param {string} text @param {HTMLElement[]} controls */
const notice = (kind, text, ...controls) => element("div", { className: `notice ${kind}` }, box("", text), ...controls);

/** @param {Query} query */
function outdatedNotice({ name, outdated }) {
  const files = [...new Set(outdated.map(({ file }) => file))];
  const changed = files.length > 1 ? `${files.length} files have` : `${files[0]} has`;
  const text = `${changed} changed, so “${name}” leaves out ${count(outdated.length, "verdict")}.`;
  /** @param {string} title @param {boolean} areUsed */
  const settle = (title, areUsed) => button("", () => settleOutdated(areUsed), title);
  return notice("calm", text, settle("Use anyway", true), settle("Delete", false));
}

function renderNotices() {
  const nodes = [];
  if (state.offline) {
    const text =
      "The server cannot be reached, so the results may be out of date. Your work is kept, and the page keeps trying.";
    nodes.push(
      notice(
        "",
        text,
        button("", () => location.reload(), "Reload"),
      ),
    );
  }
  const { sources = [], queries = [] } = state.work ?? {};
  const used = new Set([
    0,
    ...queries.flatMap(({ like, unlike, sound }) => [sound, ...[...like, ...unlike].map(({ source }) => source)]),
  ]);
  sources.forEach((source, index) => {
    if (!isMissing(source) || !used.has(index) || state.uploading) return;
    const text = `${source.name} is not on the server. Your queries and verdicts are kept.`;
    nodes.push(notice("calm", text, button("primary", reopening(index), "Reopen")));
  });
  for (const [error, { stopped }] of new Map(failures().map((answer) => [answer.error, answer]))) {
    const retry = () => dropAnswers((key, answer) => answer.error === error || (!stopped && key.startsWith("survey")));
    nodes.push(notice(stopped ? "calm" : "", error ?? "", button("", retry, stopped ? "Start again" : "Try again")));
  }
  const query = focus();
  if (query?.outdated.length) nodes.push(outdatedNotice(query));
  if (state.notice)
    nodes.push(
      notice(
        "",
        state.notice,
        iconButton("close", "Dismiss", () => update({ notice: null })),
      ),
    );
  if (nodes.map((node) => node.textContent).join("") !== $("notices").textContent) refill($("notices"), nodes);
}

export function setUpStatus() {
  watch(() => [state.running, state.uploading, state.exporting], renderActivity);
  watch(() => [state.work, state.answers, state.offline, state.notice, state.uploading, state.focus], renderNotices);
  watch(
    () => [state.stale, state.offline],
    () => {
      $("workspace").ariaBusy = String(state.stale);
      $("app").classList.toggle("outdated", state.stale && state.offline);
    },
  );
}
