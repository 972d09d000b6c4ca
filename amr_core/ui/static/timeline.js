// Draws the timeline, and keeps what is chosen or playing in view.

import { showAround, showSpan, visibleSeconds, zoom } from "./actions.js";
import { Layout } from "./bands.js";
import { $, refill } from "./dom.js";
import { figure } from "./figure.js";
import { answeredQueries, focus, selectedHere, valueOf, visibleSpan } from "./reading.js";
import { state, update, watch } from "./store.js";

/** @type {{bands: Band[], height: number}} */
let layout = { bands: [], height: 0 };
let [playhead, frame] = [0, 0];

/** @param {number} y Pixels below the ruler. */
export const bandAt = (y) => layout.bands.findLast(({ top, height }) => top <= y && y < top + height);

/** @param {HTMLElement} node @param {Span | null | undefined} part */
export function place(node, part, whole = visibleSpan()) {
  node.hidden = !part;
  if (!part) return;
  /** @param {number} seconds */
  const percent = (seconds) => `${(100 * seconds) / (whole.end - whole.start)}%`;
  node.style.left = percent(part.start - whole.start);
  node.style.width = percent(part.end - part.start);
}

/** @param {number} time */
export function movePlayhead(time, follow = false) {
  const { start, end } = visibleSpan();
  /** @param {number} at */
  const inView = (at) => at >= start && at <= end;
  if (follow && inView(playhead) && !inView(time)) showSpan(time, end - start);
  playhead = time;
  place($("playhead"), { start: time, end: time });
}

/** At most once a frame, however often it is asked for. */
export function draw() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => {
    const [overview, view, width] = [valueOf("overview"), visibleSpan(), $("stage").clientWidth];
    if (!overview || !width) return;
    place($("selection"), state.stretch ?? selectedHere());
    $("selection").classList.toggle("stretch", Boolean(state.stretch));
    place($("thumb"), view, { start: 0, end: overview.duration });
    $("scrollbar").classList.toggle("idle", visibleSeconds() >= overview.duration);
    movePlayhead(playhead);
    if (!state.plotly) return;
    const { data, layout: axes } = figure(layout, view, width);
    Plotly.react($("plot"), data, axes, { staticPlot: true });
  });
}

/** Move only if it is out of sight or too small to make out. @param {Span} moment */
function reveal(moment) {
  const [length, { start, end }] = [moment.end - moment.start, visibleSpan()];
  if (end - start > Math.max(120, 100 * length)) showAround(moment, Math.max(60, 4 * length));
  else if (moment.start < start || moment.end > end) showAround(moment, Math.max(end - start, 1.5 * length));
}

export function setUpTimeline() {
  const parts = /** @type {const} */ (["ranking", "consensus", "members", "ious", "edited"]);
  const content = () => [
    ...answeredQueries().flatMap((query) => [query, ...parts.map((part) => valueOf(part, query))]),
    valueOf("overview"),
    valueOf("spectrogram"),
    focus(),
    selectedHere(),
    state.work?.truth,
    state.work?.without,
    state.work?.edits,
  ];
  const looks = () => [state.spectrogram, state.curves, state.unfolded, state.narrow];
  watch(
    () => [...content(), ...looks()],
    () => {
      const laidOut = (layout = new Layout());
      refill($("bands"), laidOut.headers);
      $("spectrogram").checked = state.spectrogram;
      $("curves").checked = state.curves;
      draw();
    },
  );
  watch(() => [state.view, state.stretch, state.dark, state.plotly], draw);
  watch(
    () => [state.cue, Boolean(valueOf("overview"))],
    () => state.cue?.reveal && state.cue.file === state.file && valueOf("overview") && reveal(state.cue),
  );
  new ResizeObserver(draw).observe($("stage"));
  $("zoom-in").onclick = () => zoom(0.5);
  $("zoom-out").onclick = () => zoom(2);
  $("zoom-all").onclick = () => update({ view: null });
  $("spectrogram").onchange = () => update({ spectrogram: $("spectrogram").checked });
  $("curves").onchange = () => update({ curves: $("curves").checked });
}
