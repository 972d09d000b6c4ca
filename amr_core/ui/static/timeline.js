// The timeline's view, and what the pointer does to it. Gestures are ours and not Plotly's,
// whose own would take the wheel and a phone's scrolling from the page.

import { figure } from "./figure.js";
import { Strip } from "./strip.js";
import { RULER, Tracks } from "./tracks.js";
import { $, clamp, clock, refill, stretch } from "./util.js";

const CLOSEST_VIEW = 1; // seconds
const SLACK = 4; // pixels by which a click may miss, or move

export class Timeline {
  constructor(panel) {
    Object.assign(this, { panel, tracks: new Tracks(panel), view: { start: 0, end: 1 } });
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
    refill($("tracks"), this.tracks.layOut($("spectrogram").checked));
    this.draw();
  }

  /** At most once a frame, however often it is asked for. */
  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => {
      const [{ panel, tracks, view }, width] = [this, $("stage").clientWidth];
      if (!panel.recording || !width) return;
      const { data, layout } = figure(panel, tracks, view, width, this.spectrogram);
      Plotly.react($("plot"), data, layout, { staticPlot: true });
      this.cover($("selection"), panel.selected, view);
      this.cover($("thumb"), view, { start: 0, end: panel.recording.duration });
      $("scrollbar").classList.toggle("idle", this.length >= panel.recording.duration);
      this.movePlayhead(this.playhead);
    });
  }

  cover(node, part, whole) {
    node.hidden = !part;
    if (!part) return;
    const percent = (seconds) => `${(100 * seconds) / (whole.end - whole.start)}%`;
    node.style.left = percent(part.start - whole.start);
    node.style.width = percent(part.end - part.start);
  }

  movePlayhead(time, follow = false) {
    const inView = (at) => at >= this.view.start && at <= this.view.end;
    if (follow && inView(this.playhead) && !inView(time)) this.show(time, this.length);
    this.playhead = time;
    this.cover($("playhead"), { start: time, end: time }, this.view);
  }

  show(from, seconds) {
    const { duration } = this.panel.recording;
    const length = Math.min(Math.max(seconds, CLOSEST_VIEW), duration);
    const start = clamp(from, 0, duration - length);
    this.view = { start, end: start + length };
    this.draw();
    this.fetchSpectrogram();
  }

  fit() {
    this.show(0, Infinity);
  }

  pan(share) {
    this.show(this.view.start + share * this.length, this.length);
  }

  /** `time` keeps its place on the screen; by default the playhead, or else the middle. */
  zoom(factor, time) {
    const { start, end } = this.view;
    time ??= this.playhead > start && this.playhead < end ? this.playhead : (start + end) / 2;
    const length = Math.max(this.length * factor, CLOSEST_VIEW);
    this.show(time - ((time - start) * length) / this.length, length);
  }

  around({ start, end }, length) {
    this.show((start + end - length) / 2, length);
  }

  /** Move only if the moment is out of sight or too small to make out. */
  reveal(moment) {
    const length = moment.end - moment.start;
    if (this.length > Math.max(120, 100 * length)) this.around(moment, Math.max(60, 4 * length));
    else if (moment.start < this.view.start || moment.end > this.view.end) {
      this.around(moment, Math.max(this.length, 1.5 * length));
    }
  }

  /** A spectrogram is too large to send whole, so each view that rests gets its own. */
  fetchSpectrogram() {
    clearTimeout(this.timer);
    if (!$("spectrogram").checked) return;
    this.timer = setTimeout(async () => {
      const { view } = this;
      const packed = await this.panel.hooks.spectrogram(view);
      if (!packed || view !== this.view) return;
      this.spectrogram = new Strip(packed);
      this.draw();
    }, 150);
  }

  timeAt({ clientX }) {
    const { left, width } = $("stage").getBoundingClientRect();
    return this.view.start + clamp((clientX - left) / width, 0, 1) * this.length;
  }

  /** The moment or the member's span under the pointer. */
  spanAt(event) {
    const { top, width } = $("stage").getBoundingClientRect();
    const [time, y] = [this.timeAt(event), event.clientY - top - RULER];
    const within = (slack) => ({ start, end }) => start - slack <= time && time <= end + slack;
    const pick = (spans) => spans.find(within(0)) ?? spans.find(within((SLACK * this.length) / width));
    const { search, member } =
      [...this.tracks.bands, ...this.tracks.lanes].find((r) => r.top <= y && y < r.top + r.height) ?? {};
    if (search) {
      const span = pick(this.panel.matches(search));
      return span && { span, search, name: search.query };
    }
    const span = pick(member?.spans.map(([start, end, score]) => ({ start, end, score })) ?? []);
    return span && { span, name: member.name };
  }

  click(event) {
    const { panel } = this;
    const found = this.spanAt(event);
    if (found?.search) panel.choose(found.search, found.span);
    else panel.hooks.play?.(found?.span ?? { start: this.timeAt(event), end: Infinity });
  }

  hover(event) {
    const [found, tip] = [this.spanAt(event), $("tip")];
    tip.textContent = found
      ? `${found.name} · ${stretch(found.span)} · ${found.span.score.toFixed(2)}`
      : clock(this.timeAt(event));
    tip.hidden = false;
    tip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${event.clientY + 18}px`;
    $("stage").style.cursor = found ? "pointer" : "";
  }

  listenToStage() {
    const stage = $("stage");
    let press = null;
    const dragged = (event) => {
      if (Math.abs(event.clientX - press.clientX) <= SLACK) return null;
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
      if (press) this.cover($("marquee"), dragged(event), this.view);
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
    const timeAt = ({ clientX }) => {
      const { left, width } = bar.getBoundingClientRect();
      return ((clientX - left) / width) * this.panel.recording.duration;
    };
    bar.onpointerdown = (press) => {
      const grip = press.target === $("thumb") ? timeAt(press) - this.view.start : this.length / 2;
      bar.setPointerCapture(press.pointerId);
      bar.onpointermove = (event) => this.show(timeAt(event) - grip, this.length);
      bar.onpointermove(press);
    };
    bar.onlostpointercapture = () => (bar.onpointermove = null);
  }
}
