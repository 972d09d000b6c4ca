// What the pointer does on the timeline. Gestures are ours and not Plotly's, which would take the
// wheel and a phone's scrolling from the page.

import { choose, moveEdge, pan, selectedPlace, selectStretch, showSpan, visibleSeconds, zoom } from "./actions.js";
import { RULER } from "./bands.js";
import { $, targetOf } from "./dom.js";
import { barsOf } from "./figure.js";
import { valueOf, visibleSpan } from "./reading.js";
import { state, update } from "./store.js";
import { bandAt, draw, place } from "./timeline.js";
import { clamp, formatDate, formatSpan, formatTime } from "./util.js";

const TOLERANCE = 4; // pixels by which a click may miss, or move

/** @param {number} x */
function shareAt(x) {
  const { left, width } = $("stage").getBoundingClientRect();
  return clamp((x - left) / width, 0, 1);
}

/** @param {{clientX: number}} event */
const timeAt = ({ clientX }) => visibleSpan().start + shareAt(clientX) * visibleSeconds();

/** The moment, label or member's span under the pointer. @param {MouseEvent} event */
function barAt(event) {
  const { top, width } = $("stage").getBoundingClientRect();
  const [time, band] = [timeAt(event), bandAt(event.clientY - top - RULER)];
  if (!band || !(band.query || band.member || band.label)) return undefined;
  const bars = barsOf(band);
  /** @param {number} tolerance */
  const within = (tolerance) => bars.find(({ start, end }) => start - tolerance <= time && time <= end + tolerance);
  const bar = within(0) ?? within((TOLERANCE * visibleSeconds()) / width);
  return bar && { ...bar, band };
}

/** @param {MouseEvent} event */
function click(event) {
  const bar = barAt(event);
  if (bar?.row) choose(bar.row, bar.band.query);
  else
    update({ stretch: null, cue: { file: state.file, start: bar?.start ?? timeAt(event), end: bar?.end ?? Infinity } });
}

/** @param {MouseEvent} event */
function hover(event) {
  const [bar, tip, time, startTime] = [barAt(event), $("tip"), timeAt(event), valueOf("overview")?.startTime];
  const parts = bar
    ? [bar.row?.label || (bar.band.member?.name ?? bar.band.label ?? bar.band.query?.name), formatSpan(bar), bar.text]
    : [formatTime(time), startTime && formatDate(startTime, time)];
  tip.textContent = parts.filter(Boolean).join(" · ");
  tip.hidden = false;
  tip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${event.clientY + 18}px`;
  $("stage").style.cursor = bar ? "pointer" : "";
}

/** A mouse drags out a stretch. One finger pans and two zoom, each keeping its time under it. */
function listenToStage() {
  const stage = $("stage");
  /** @type {Map<number, {x: number, startX: number, time: number}>} */
  const pointers = new Map();
  let hasMoved = false;
  /** @param {PointerEvent} event @param {number} time */
  const dragged = (event, time) => ({ start: Math.min(time, timeAt(event)), end: Math.max(time, timeAt(event)) });

  stage.onpointerdown = (event) => {
    if (event.button) return;
    hasMoved = pointers.size > 0;
    pointers.set(event.pointerId, { x: event.clientX, startX: event.clientX, time: timeAt(event) });
    stage.setPointerCapture(event.pointerId);
  };
  stage.onpointermove = (event) => {
    const pointer = pointers.get(event.pointerId);
    if (event.pointerType !== "touch") hover(event);
    if (!pointer) return;
    pointer.x = event.clientX;
    hasMoved ||= Math.abs(pointer.x - pointer.startX) > TOLERANCE;
    if (!hasMoved) return;
    if (event.pointerType !== "touch") return place($("marquee"), dragged(event, pointer.time));
    const [first, second] = pointers.values();
    const length = second ? (second.time - first.time) / (shareAt(second.x) - shareAt(first.x)) : visibleSeconds();
    if (length > 0 && length < Infinity) showSpan(first.time - shareAt(first.x) * length, length);
  };
  stage.onpointerup = (event) => {
    const pointer = pointers.get(event.pointerId);
    if (!pointer) return;
    const span = dragged(event, pointer.time);
    if (!hasMoved) click(event);
    else if (event.pointerType === "touch" || span.start === span.end) return;
    else if (state.host.served) selectStretch(span);
    else showSpan(span.start, span.end - span.start);
  };
  stage.onlostpointercapture = ({ pointerId }) => {
    pointers.delete(pointerId);
    $("marquee").hidden = true;
  };
  stage.onpointerleave = () => ($("tip").hidden = true);
  stage.onwheel = (event) => {
    const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (event.ctrlKey || event.metaKey) {
      // a pinch on a trackpad arrives this way too
      zoom(Math.exp(clamp(event.deltaY, -40, 40) / 100), timeAt(event));
    } else if (sideways) pan((event.deltaX || event.deltaY) / stage.clientWidth);
    else return;
    event.preventDefault();
  };
}

/** @param {keyof Span} edge */
function listenToHandle(edge) {
  const handle = $(`${edge}-handle`);
  handle.onpointerdown = (press) => {
    const span = selectedPlace();
    if (!span) return;
    press.stopPropagation();
    handle.setPointerCapture(press.pointerId);
    /** @param {PointerEvent} event */
    const moved = (event) => span[edge] + timeAt(event) - timeAt(press);
    handle.onpointermove = (event) => place($("selection"), { ...span, [edge]: moved(event) });
    handle.onpointerup = (event) => (event.clientX === press.clientX ? click(event) : moveEdge(edge, moved(event)));
  };
  handle.onlostpointercapture = () => {
    handle.onpointermove = handle.onpointerup = null;
    draw();
  };
}

function listenToScrollbar() {
  const bar = $("scrollbar");
  /** @param {PointerEvent} event */
  const timeUnder = ({ clientX }) => shareAt(clientX) * (valueOf("overview")?.duration ?? 0);
  bar.onpointerdown = (press) => {
    const offset = targetOf(press) === $("thumb") ? timeUnder(press) - visibleSpan().start : visibleSeconds() / 2;
    bar.setPointerCapture(press.pointerId);
    bar.onpointermove = (event) => showSpan(timeUnder(event) - offset, visibleSeconds());
    bar.onpointermove(press);
  };
  bar.onlostpointercapture = () => (bar.onpointermove = null);
}

export function setUpGestures() {
  listenToStage();
  listenToHandle("start");
  listenToHandle("end");
  listenToScrollbar();
}
