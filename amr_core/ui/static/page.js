// The served page: sets every part up, and wires the source and the search box.

import { addMoment, findSimilar, judge, moveEdge, search, stepHistory } from "./actions.js";
import { setUpCounts } from "./counts.js";
import { $, box, button, element, refill } from "./dom.js";
import { setUpExports } from "./exporting.js";
import { setUpGrid } from "./grid.js";
import { listenForKeys } from "./keys.js";
import { recoverTake } from "./microphone.js";
import { close, listenForFiles, openFiles, openSource, pickFiles, resume } from "./opening.js";
import { facts, PANEL_KEYS, setUpPanel } from "./panel.js";
import { player, replay, selectAtPlayhead, setUpPlayback, togglePlay } from "./playback.js";
import { focus, isArchive, valueOf } from "./reading.js";
import { askForLabel, setUpReview } from "./review.js";
import { addressOf, call, connect } from "./server.js";
import { setUpSettings } from "./settings.js";
import { setUpStatus } from "./status.js";
import { loadOpen, onOtherTab, save } from "./storage.js";
import { state, update, watch } from "./store.js";
import { keepInStep } from "./sync.js";
import { count, formatTime } from "./util.js";
import { setUpWelcome } from "./welcome.js";

const KEYS = {
  ...PANEL_KEYS,
  " ": togglePlay,
  r: replay,
  y: () => state.stretch || judge("accepted"),
  n: () => state.stretch || judge("rejected"),
  l: askForLabel,
  m: findSimilar,
  s: selectAtPlayhead,
  a: addMoment,
  "[": () => moveEdge("start", player.time),
  "]": () => moveEdge("end", player.time),
  u: () => stepHistory("undo"),
  "Ctrl+z": () => stepHistory("undo"),
  "Ctrl+Z": () => stepHistory("redo"),
  "/": () => $("query").focus(),
  Escape: () => {
    $("export").open = false;
    update({ stretch: null });
  },
};

function renderSource() {
  const { work, host, file } = state;
  $("welcome").hidden = Boolean(work);
  $("workspace").hidden = $("drop-example").hidden = !work;
  const files = valueOf("ranking", focus())?.files;
  $("title").textContent = $("title").title = (isArchive() ? host.archive : work?.sources[0].name) ?? "";
  $("facts").textContent = $("facts").title = isArchive()
    ? files
      ? count(files.length, "recording")
      : "all recordings"
    : facts().join(" · ");
  $("duration").textContent = formatTime(valueOf("overview")?.duration ?? 0);
  $("hit-file").textContent = file;
}

/** An example's own queries come first, and then what the encoder finds. */
function renderSuggestions() {
  const source = state.work?.sources[0];
  const example = state.host.examples.find(({ file }) => source?.kind === "example" && file === source.name);
  const shares = new Map(valueOf("sounds")?.map(({ name, share }) => [name, share]));
  const names = new Set([...(example?.queries.map(({ query }) => query) ?? []), ...shares.keys()]);
  const buttons = [...names].map((name) => {
    const share = shares.get(name);
    return button(
      "",
      () => search(name),
      name,
      share !== undefined && box("scale", `${Math.max(1, Math.round(100 * share))}%`),
    );
  });
  refill($("suggestions"), names.size ? [box("lead", "Likely sounds"), ...buttons] : []);
}

/** It is most of the page's bytes, so the first screen does not wait for it. */
function loadPlotly() {
  const script = element("script", { src: addressOf(state.host.plotly), onload: () => update({ plotly: true }) });
  script.onerror = () => setTimeout(loadPlotly, 3000);
  document.head.append(script);
}

function keepWork() {
  const saved = loadOpen();
  if (saved) resume(saved);
  else recoverTake();
  watch(() => [state.id, state.work?.queries.length, state.work?.sources], save);
  let timer = 0;
  watch(
    () => [
      state.work,
      state.focus,
      state.selected,
      state.view,
      state.sort,
      state.by,
      state.grid,
      state.spectrogram,
      state.curves,
    ],
    () => {
      clearTimeout(timer);
      timer = setTimeout(save, 200);
    },
  );
  addEventListener("pagehide", save);
  addEventListener("beforeunload", (event) => (state.microphone !== null || state.uploading) && event.preventDefault());
  onOtherTab((work) => update({ work }));
}

/** @param {HTMLElement} parent @param {Omit<Host, "served">} host @param {Gradio} gradio */
export function start(parent, host, gradio) {
  update({ host: { ...host, served: true } });
  const followTheme = () => update({ dark: document.body.classList.contains("dark") });
  new MutationObserver(followTheme).observe(document.body, { attributeFilter: ["class"] });
  followTheme();
  connect(gradio);
  keepInStep();
  call("prepare", {}).catch(() => {}); // the first search reports any fault
  watch(() => [state.work, state.answers, state.focus, state.file], renderSource);
  watch(() => [state.id, valueOf("sounds")], renderSuggestions);
  watch(
    () => [state.id],
    () => ($("query").value = ""),
  );
  setUpPanel(parent);
  for (const setUp of [
    setUpWelcome,
    setUpSettings,
    setUpReview,
    setUpGrid,
    setUpCounts,
    setUpExports,
    setUpPlayback,
    setUpStatus,
  ])
    setUp();
  listenForKeys(KEYS);
  listenForFiles();
  keepWork();

  $("choose-another").onclick = () => pickFiles(openFiles);
  $("by-example").onclick = () => pickFiles((files) => openFiles(files, true));
  $("close").onclick = close;
  $("open-alone").onclick = () => openSource({ kind: "archive", name: state.file }, focus()?.text);
  $("search").onsubmit = (event) => {
    event.preventDefault();
    search($("query").value);
    $("query").select();
  };
  requestAnimationFrame(() => setTimeout(loadPlotly));
}
