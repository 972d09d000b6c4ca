// The served page's controls, wired to one session.

import { closeSource, keepAlive, openHosted } from "./api.js";
import { listenForFiles } from "./uploads.js";
import { chosenAudio } from "./selection.js";
import { Session } from "./session.js";
import { notify, showingErrors } from "./status.js";
import { $, box, count, element, pageData } from "./util.js";

const KEEP_ALIVE = 10 * 60 * 1000; // milliseconds; well within a source's lifetime
const session = new Session();
const { panel, player } = session;

/** @param {string} text */
function search(text) {
  if (!text) return notify("Describe a sound, such as “a dog barks” or “rain without thunder”.");
  showingErrors(() => session.search(text))();
}

/** @param {string[]} texts */
function suggest(texts) {
  const buttons = texts.map((text) => element("button", { onclick: () => search(text) }, text));
  $("suggestions").replaceChildren(...(texts.length ? ["Try", ...buttons] : []));
}

/** @param {string} title @param {string[]} details @param {() => void} onclick */
function card(title, details, onclick) {
  const tags = box("tags", ...details.map((detail) => box("", detail)));
  return element("button", { className: "example", onclick }, element("b", {}, title), tags);
}

function setUpSources() {
  const cards = pageData.examples.map(({ file, title, queries }) => {
    const texts = queries.map(({ query }) => query);
    return card(title, texts, () => {
      notify();
      suggest(texts);
      session.open(file, () => openHosted("examples", file), texts.slice(0, 1));
    });
  });
  $("examples").append(...cards);
  if (pageData.archive !== null) {
    const open = showingErrors(async () => {
      suggest([]);
      await session.openArchive();
      $("query").focus();
    });
    $("examples").before(card(`Search all of ${pageData.archive}`, ["this server's archive"], open));
  }
  listenForFiles((file) => {
    suggest([]);
    session.openFile(file);
    $("query").focus();
  }, notify);
  const megabytes = pageData.bytes / 2 ** 20;
  const size = megabytes < 1000 ? `${megabytes} MB` : `${+(megabytes / 1000).toFixed(1)} GB`;
  $("limits").textContent = `Audio or video, up to ${count(pageData.hours, "hour")} and ${size}`;
  $("close").onclick = () => session.close();

  const tokens = () => [session.source?.token, session.archive?.token];
  setInterval(() => tokens().forEach(keepAlive), KEEP_ALIVE);
  addEventListener("pagehide", ({ persisted }) => persisted || tokens().forEach(closeSource));
}

function resetFusion() {
  panel.without.clear();
  $("wbf").checked = true;
  $("iou").valueAsNumber = session.encoder.iou;
  $("iou-value").value = session.encoder.iou.toFixed(2);
}

function setUpSettings() {
  const applyEncoder = () => {
    $("terms").textContent = session.encoder.terms;
    $("threshold").valueAsNumber = session.encoder.threshold;
    resetFusion();
    panel.render();
  };
  $("encoder").append(...pageData.encoders.map(({ name }) => new Option(name)));
  $("encoder").disabled = pageData.encoders.length === 1;
  $("encoder").onchange = showingErrors(() => {
    applyEncoder();
    return session.changeEncoder();
  });
  applyEncoder();
  $("audio").onchange = showingErrors(() => session.reopen(chosenAudio()));
  $("threshold").onchange = showingErrors(() => session.widenArchiveSearch());
  $("fusion").oninput = () => {
    $("iou-value").value = $("iou").valueAsNumber.toFixed(2);
    session.refresh();
  };
  $("reset").onclick = () => {
    resetFusion();
    panel.render();
    session.refresh();
  };
}

/** @param {HTMLDetailsElement} menu @param {boolean} ofArchive */
function setUpExports(menu, ofArchive) {
  for (const [kind, [title, suffix, severalFiles]] of Object.entries(pageData.exports)) {
    if (ofArchive && !severalFiles) continue;
    const onclick = showingErrors(() => {
      menu.open = false;
      return session.export(kind, ofArchive);
    });
    menu.lastElementChild.append(element("button", { onclick }, title, box("scale", suffix)));
  }
  addEventListener("pointerdown", (event) => (menu.open &&= event.composedPath().includes(menu)));
}

function togglePlay() {
  if (player.run) return player.stop();
  session.play({ start: player.time < player.duration ? player.time : 0, end: Infinity });
}

setUpSources();
setUpSettings();
setUpExports($("export"), false);
setUpExports($("export-hits"), true);
$("play").onclick = togglePlay;
$("search").onsubmit = (event) => {
  event.preventDefault();
  search($("query").value.trim());
  $("query").select();
};
addEventListener("keydown", (event) => {
  const { key } = event;
  const target = /** @type {HTMLElement} */ (event.target);
  if (key === "Escape") target.blur();
  if (target.matches("[type=search]")) return;
  if (key === "/") $("query").focus();
  // Space keeps its usual meaning on a control, except the rows of a list.
  else if (key === " " && panel.recording && target.matches("body, .moment, [type=range]")) togglePlay();
  else return;
  event.preventDefault();
});
