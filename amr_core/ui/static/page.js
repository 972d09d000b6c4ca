// The served page's controls, wired to one session.

import { borrow, tend } from "./api.js";
import { listenForFiles } from "./intake.js";
import { Session } from "./session.js";
import { notify, showingErrors } from "./status.js";
import { $, box, count, element, given } from "./util.js";

const KEEP_ALIVE = 10 * 60 * 1000; // milliseconds; well within a source's lifetime
const session = new Session();
const { panel, player } = session;

function search(text) {
  if (!text) return notify("Describe a sound, such as “a dog barks” or “rain without thunder”.");
  showingErrors(() => session.search(text))();
}

function suggest(texts) {
  const buttons = texts.map((text) => element("button", { onclick: () => search(text) }, text));
  $("suggestions").replaceChildren(...(texts.length ? ["Try", ...buttons] : []));
}

function card(title, details, onclick) {
  const tags = box("tags", ...details.map((detail) => box("", detail)));
  return element("button", { className: "example", onclick }, element("b", {}, title), tags);
}

function setUpSources() {
  const cards = given.examples.map(({ file, title, queries }) => {
    const texts = queries.map(({ query }) => query);
    return card(title, texts, () => {
      notify();
      suggest(texts);
      session.open(file, () => borrow("examples", file), texts.slice(0, 1));
    });
  });
  $("examples").append(...cards);
  if (given.archive !== null) {
    const open = showingErrors(async () => {
      suggest([]);
      await session.openArchive();
      $("query").focus();
    });
    $("examples").before(card(`Search all of ${given.archive}`, ["this server's archive"], open));
  }
  listenForFiles((file) => {
    suggest([]);
    session.openFile(file);
    $("query").focus();
  }, notify);
  const megabytes = given.bytes / 2 ** 20;
  const size = megabytes < 1000 ? `${megabytes} MB` : `${+(megabytes / 1000).toFixed(1)} GB`;
  $("limits").textContent = `Audio or video, up to ${count(given.hours, "hour")} and ${size}`;
  $("close").onclick = () => session.close();

  const tendAll = (method) => [session.source, session.archive].forEach((s) => tend(s?.token, method));
  setInterval(() => tendAll("PUT"), KEEP_ALIVE);
  addEventListener("pagehide", ({ persisted }) => persisted || tendAll("DELETE"));
}

function resetFusion() {
  panel.without.clear();
  $("fusion").elements.method.value = "wbf";
  $("iou").value = session.encoder.iou;
  $("iou-value").value = session.encoder.iou.toFixed(2);
}

function setUpSettings() {
  const adopt = () => {
    $("terms").textContent = session.encoder.terms;
    $("threshold").value = session.encoder.threshold;
    resetFusion();
    panel.render();
  };
  $("encoder").append(...given.encoders.map(({ name }) => new Option(name)));
  $("encoder").disabled = given.encoders.length === 1;
  $("encoder").onchange = showingErrors(() => {
    adopt();
    return session.changeEncoder();
  });
  adopt();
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

function setUpExports(menu, owner) {
  for (const [kind, [title, suffix, severalFiles]] of Object.entries(given.exports)) {
    if (owner === "archive" && !severalFiles) continue;
    const onclick = showingErrors(() => {
      menu.open = false;
      return session.export(kind, session[owner]);
    });
    menu.lastElementChild.append(element("button", { onclick }, title, box("scale", suffix)));
  }
  addEventListener("pointerdown", ({ target }) => (menu.open &&= menu.contains(target)));
}

function togglePlay() {
  if (player.run) return player.stop();
  session.play({ start: player.time < player.duration ? player.time : 0, end: Infinity });
}

setUpSources();
setUpSettings();
setUpExports($("export"), "source");
setUpExports($("export-hits"), "archive");
$("play").onclick = togglePlay;
$("search").onsubmit = (event) => {
  event.preventDefault();
  search($("query").value.trim());
  $("query").select();
};
addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Escape") target.blur();
  if (target.matches("[type=search]")) return;
  if (key === "/") $("query").focus();
  // Space keeps its usual meaning on a control, except the rows of a list.
  else if (key === " " && panel.recording && target.matches("body, .moment, [type=range]")) togglePlay();
  else return;
  event.preventDefault();
});
