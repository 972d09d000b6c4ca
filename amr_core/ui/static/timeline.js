// The timeline's view, and what the pointer does to it. Gestures are ours and not Plotly's,
// which would take the wheel and a phone's scrolling from the page.

import { figure } from "./figure.js";
import { Series } from "./series.js";
import { RULER, Rows } from "./rows.js";
import { $, clamp, formatTime, refill, formatSpan } from "./util.js";

/** @import { Panel } from "./panel.js" */

const SHORTEST_VIEW = 1; // seconds
const TOLERANCE = 4; // pixels by which a click may miss, or move

export class Timeline {
  view = { start: 0, end: 1 };
  playhead = 0;
  /** @type {Series} */
  spectrogram = null;

  /** @param {Panel} panel */
  constructor(panel) {
    this.panel = panel;
    this.rows = new Rows(panel);
    this.listenToStage();
    this.listenToScrollbar();
    $("zoom-in").onclick = () => this.zoom(0.5);
    $("zoom-out").onclick = () => this.zoom(2);
    $("zoom-all").onclick = () => this.fit();
    $("spectrogram").onchange = () => {
      this.render();
      this.fetchSpectrogram();
    };
    new ResizeObserver(() => this.draw()).observe($("stage"));
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.draw();
  }

  get length() {
    return this.view.end - this.view.start;
  }

  reset() {
    this.spectrogram = null;
    this.movePlayhead(0);
    this.fit();
  }

  render() {
    refill($("rows"), this.rows.layOut($("spectrogram").checked));
    this.draw();
  }

  /** At most once a frame, however often it is asked for. */
  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => {
      const [{ panel, rows, view }, width] = [this, $("stage").clientWidth];
      if (!panel.recording || !width) return;
      const { data, layout } = figure(panel, rows, view, width, this.spectrogram);
      Plotly.react($("plot"), data, layout, { staticPlot: true });
      this.place($("selection"), panel.selected, view);
      this.place($("thumb"), view, { start: 0, end: panel.recording.duration });
      $("scrollbar").classList.toggle("idle", this.length >= panel.recording.duration);
      this.movePlayhead(this.playhead);
    });
  }

  /** @param {HTMLElement} node @param {Span} part @param {Span} whole */
  place(node, part, whole) {
    node.hidden = !part;
    if (!part) return;
    /** @param {number} seconds */
    const percent = (seconds) => `${(100 * seconds) / (whole.end - whole.start)}%`;
    node.style.left = percent(part.start - whole.start);
    node.style.width = percent(part.end - part.start);
  }

  /** @param {number} time */
  movePlayhead(time, follow = false) {
    /** @param {number} at */
    const inView = (at) => at >= this.view.start && at <= this.view.end;
    if (follow && inView(this.playhead) && !inView(time)) this.show(time, this.length);
    this.playhead = time;
    this.place($("playhead"), { start: time, end: time }, this.view);
  }

  /** @param {number} from @param {number} seconds */
  show(from, seconds) {
    const { duration } = this.panel.recording;
    const length = Math.min(Math.max(seconds, SHORTEST_VIEW), duration);
    const start = clamp(from, 0, duration - length);
    this.view = { start, end: start + length };
    this.draw();
    this.fetchSpectrogram();
  }

  fit() {
    this.show(0, Infinity);
  }

  /** @param {number} share */
  pan(share) {
    this.show(this.view.start + share * this.length, this.length);
  }

  /**
   * `time` keeps its place on the screen; by default the playhead, or else the middle.
   * @param {number} factor @param {number} [time]
   */
  zoom(factor, time) {
    const { start, end } = this.view;
    time ??= this.playhead > start && this.playhead < end ? this.playhead : (start + end) / 2;
    const length = Math.max(this.length * factor, SHORTEST_VIEW);
    this.show(time - ((time - start) * length) / this.length, length);
  }

  /** @param {Span} span @param {number} length */
  around({ start, end }, length) {
    this.show((start + end - length) / 2, length);
  }

  /** Move only if the moment is out of sight or too small to make out. @param {Span} moment */
  reveal(moment) {
    const length = moment.end - moment.start;
    if (this.length > Math.max(120, 100 * length)) this.around(moment, Math.max(60, 4 * length));
    else if (moment.start < this.view.start || moment.end > this.view.end) {
      this.around(moment, Math.max(this.length, 1.5 * length));
    }
  }

  /** A spectrogram is too large to send whole, so it is fetched for a view once that stops moving. */
  fetchSpectrogram() {
    clearTimeout(this.timer);
    if (!$("spectrogram").checked) return;
    this.timer = setTimeout(async () => {
      const { view } = this;
      const packed = await this.panel.hooks.spectrogram(view);
      if (!packed || view !== this.view) return;
      this.spectrogram = new Series(packed);
      this.draw();
    }, 150);
  }

  /** @param {MouseEvent} event */
  timeAt({ clientX }) {
    const { left, width } = $("stage").getBoundingClientRect();
    return this.view.start + clamp((clientX - left) / width, 0, 1) * this.length;
  }

  /**
   * The moment or the member's span under the pointer.
   * @param {MouseEvent} event @returns {{span: ScoredSpan, name: string, search?: Search}}
   */
  spanAt(event) {
    const { top, width } = $("stage").getBoundingClientRect();
    const [time, y] = [this.timeAt(event), event.clientY - top - RULER];
    /** @type {(tolerance: number) => (span: Span) => boolean} */
    const within = (tolerance) => ({ start, end }) => start - tolerance <= time && time <= end + tolerance;
    /** @param {ScoredSpan[]} spans */
    const pick = (spans) => spans.find(within(0)) ?? spans.find(within((TOLERANCE * this.length) / width));
    const { search, member } =
      [...this.rows.bands, ...this.rows.lanes].find((r) => r.top <= y && y < r.top + r.height) ?? {};
    if (search) {
      const span = pick(this.panel.matches(search));
      return span && { span, search, name: search.query };
    }
    const span = pick(member?.spans.map(([start, end, score]) => ({ start, end, score })) ?? []);
    return span && { span, name: member.name };
  }

  /** @param {MouseEvent} event */
  click(event) {
    const { panel } = this;
    const found = this.spanAt(event);
    if (found?.search) panel.choose(found.search, found.span);
    else panel.hooks.play?.(found?.span ?? { start: this.timeAt(event), end: Infinity });
  }

  /** @param {MouseEvent} event */
  hover(event) {
    const [found, tip] = [this.spanAt(event), $("tip")];
    tip.textContent = found
      ? `${found.name} · ${formatSpan(found.span)} · ${found.span.score.toFixed(2)}`
      : formatTime(this.timeAt(event));
    tip.hidden = false;
    tip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${event.clientY + 18}px`;
    $("stage").style.cursor = found ? "pointer" : "";
  }

  listenToStage() {
    const stage = $("stage");
    /** @type {PointerEvent} */
    let press = null;
    /** @param {PointerEvent} event */
    const dragged = (event) => {
      if (Math.abs(event.clientX - press.clientX) <= TOLERANCE) return null;
      const [start, end] = [this.timeAt(press), this.timeAt(event)].sort((a, b) => a - b);
      return { start, end };
    };
    const release = () => {
      press = null;
      $("marquee").hidden = $("tip").hidden = true;
    };
    stage.onpointerdown = (event) => {
      if (event.button) return;
      press = event;
      stage.setPointerCapture(event.pointerId);
    };
    stage.onpointermove = (event) => {
      if (press) this.place($("marquee"), dragged(event), this.view);
      this.hover(event);
    };
    stage.onpointerup = (event) => {
      if (!press) return;
      const part = dragged(event);
      release();
      if (part) this.show(part.start, part.end - part.start);
      else this.click(event);
    };
    stage.onpointercancel = stage.onpointerleave = release;
    stage.onwheel = (event) => {
      const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (event.ctrlKey || event.metaKey) { // a pinch on a trackpad arrives this way too
        this.zoom(Math.exp(clamp(event.deltaY, -40, 40) / 100), this.timeAt(event));
      } else if (sideways) this.pan((event.deltaX || event.deltaY) / stage.clientWidth);
      else return;
      event.preventDefault();
    };
  }

  listenToScrollbar() {
    const bar = $("scrollbar");
    /** @param {PointerEvent} event */
    const timeAt = ({ clientX }) => {
      const { left, width } = bar.getBoundingClientRect();
      return ((clientX - left) / width) * this.panel.recording.duration;
    };
    bar.onpointerdown = (press) => {
      const offset = press.target === $("thumb") ? timeAt(press) - this.view.start : this.length / 2;
      bar.setPointerCapture(press.pointerId);
      bar.onpointermove = (event) => this.show(timeAt(event) - offset, this.length);
      bar.onpointermove(press);
    };
    bar.onlostpointercapture = () => (bar.onpointermove = null);
  }
}
