// The first screen: ways to open a recording, and earlier work to go on with.

import { $, box, button, element, iconButton, refill } from "./dom.js";
import { toggleMicrophone } from "./microphone.js";
import { openFiles, openSource, pickFiles, resume } from "./opening.js";
import { deleteUploads } from "./server.js";
import { forget, isIrreplaceable, savedWork, verdictCount } from "./storage.js";
import { state, watch } from "./store.js";
import { count, formatSize, formatTime } from "./util.js";

/** @param {string} title @param {string[]} details @param {() => void} action */
function card(title, details, action) {
  return button("example", action, element("b", {}, title), box("tags", ...details.map((detail) => box("", detail))));
}

/** @param {Saved} saved */
function earlier(saved) {
  const { id, time, work } = saved;
  const [name, verdicts] = [work.sources[0].name || "The archive", verdictCount(work)];
  const details = [verdicts && count(verdicts, "verdict"), ...work.queries.map((query) => query.name)].filter(Boolean);
  const when = new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const remove = () => {
    const what = verdicts ? `the ${count(verdicts, "verdict")} on ${name}` : `the take ${name}`;
    if (isIrreplaceable(work) && !confirm(`Delete ${what}?`)) return;
    deleteUploads(work.sources);
    forget(id);
    renderEarlier();
  };
  const open = button(
    "",
    () => resume(saved),
    element("b", { className: "name" }, name),
    box("name scale", details.join(" · ")),
    box("scale", when),
  );
  return element(
    "div",
    { className: "earlier" },
    open,
    iconButton("close", `Delete the work on ${name} from this browser`, remove),
  );
}

function renderEarlier() {
  const saved = state.work ? [] : savedWork();
  $("earlier").hidden = !saved.length;
  refill($("earlier-list"), saved.map(earlier));
}

function renderMicrophone() {
  const { microphone } = state;
  $("welcome").classList.toggle("recording", microphone !== null);
  for (const id of ["earlier", "examples", "archive-card", "choose"]) $(id).inert = microphone !== null;
  $("record").ariaPressed = String(microphone !== null);
  $("record-text").textContent =
    microphone === null ? "Record" : microphone === "starting" ? "Starting" : `Stop ${formatTime(microphone, 0)}`;
}

export function setUpWelcome() {
  const { examples, archive, hours, bytes } = state.host;
  refill(
    $("example-list"),
    examples.map(({ file, title, queries }) => {
      const texts = queries.map(({ query }) => query);
      return card(title, texts, () => openSource({ kind: "example", name: file }, texts[0]));
    }),
  );
  if (archive !== null)
    $("archive-card").append(
      card(`Search all of ${archive}`, ["this server's archive"], () => openSource({ kind: "archive", name: "" })),
    );
  $("limits").textContent = `Audio or video, up to ${count(hours, "hour")} and ${formatSize(bytes)}; or a saved review`;
  $("choose").onclick = () => pickFiles(openFiles);
  $("record").onclick = toggleMicrophone;
  watch(() => [state.id], renderEarlier);
  watch(() => [state.microphone], renderMicrophone);
}
