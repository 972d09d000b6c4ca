// The Plotly figure for one view. Its x is seconds and its y is pixels, so that it meets the
// headers exactly. Its cost follows the width of the screen, not the length of the recording.
// Plotly reads markup in text, so no name or query is ever handed to it.

import { RULER } from "./bands.js";
import { $, colour } from "./dom.js";
import { lanesPicture, spectrogramPicture } from "./pictures.js";
import { colourOf, focus, queries, rowsOf, thresholdOf, valueOf } from "./reading.js";
import { seriesOf } from "./series.js";
import { state } from "./store.js";
import { faded, formatTime } from "./util.js";

/** @typedef {Span & {text: string, fill: string, ink?: string, outline?: string, row?: Row}} Bar */

const [MEAN, LOWEST, HIGHEST, RELEVANCE] = [0, 1, 2, 3]; // the rows of a consensus's curves
const TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
const CLEAR = "rgba(0,0,0,0)";

/** @param {{bands: Band[], height: number}} layout @param {Span} view @param {number} width */
export function figure({ bands, height }, view, width) {
  const viewport = { view, width, pixel: (view.end - view.start) / width };
  const [data, images] = [/** @type {object[]} */ ([]), /** @type {object[]} */ ([])];
  for (const band of bands) {
    if (band.kind === "waveform") data.push(...waveform(band, viewport));
    else if (band.kind === "curves") data.push(...queries().flatMap((query) => curves(query, band, viewport)));
    else if (band.query || band.label) data.push(bars(band, viewport));
    else if (band.kind === "spectrogram") {
      const [packed] = valueOf("spectrogram") ?? [];
      const picture = packed && spectrogramPicture(packed, view, width);
      if (picture) images.push(image(picture.canvas, picture, band.top, band.height));
    }
  }
  const lanes = bands.filter(({ member }) => member);
  const top = lanes[0]?.top;
  if (lanes.length) images.push(image(lanesPicture(lanes, height - top, viewport), view, top, height - top));
  const layout = {
    width,
    height: height + RULER,
    margin: { t: RULER, l: 0, r: 0, b: 0 },
    paper_bgcolor: CLEAR,
    plot_bgcolor: CLEAR,
    font: { family: getComputedStyle($("app")).fontFamily, size: 11 },
    showlegend: false,
    barmode: "overlay",
    xaxis: ruler(viewport),
    yaxis: { range: [height, 0], visible: false },
    images,
  };
  return { data, layout };
}

/** @param {Viewport} viewport */
function ruler({ view, pixel }) {
  const step = TICKS.find((seconds) => seconds / pixel > 56) ?? 43200;
  const tickvals = [];
  // Labels that the edges would cut are left out.
  for (let n = Math.ceil((view.start + 20 * pixel) / step); n * step < view.end - 20 * pixel; n++) {
    tickvals.push(n * step);
  }
  return {
    range: [view.start, view.end],
    side: "top",
    tickvals,
    ticktext: tickvals.map((time) => formatTime(time, step < 1 ? 1 : 0)),
    tickfont: { color: colour("--muted") },
    gridcolor: faded(colour("--muted"), 0.11),
    zeroline: false,
  };
}

/** @param {number[]} times @param {number[]} upper @param {number[]} lower @param {string} fillcolor */
function area(times, upper, lower, fillcolor) {
  const [x, y] = [
    [...times, ...times.toReversed()],
    [...upper, ...lower.toReversed()],
  ];
  return { x, y, mode: "none", fill: "toself", fillcolor };
}

/** @param {Band} band @param {Viewport} viewport */
function waveform({ top, height }, { view, width }) {
  const overview = valueOf("overview");
  if (!overview) return [];
  const { times, values } = seriesOf(overview.waveform).points(0, view, width);
  /** @param {number} sign */
  const side = (sign) => values.map((v) => top + height / 2 + sign * (0.4 + v * (height / 2 - 5)));
  return [area(times, side(-1), side(1), colour("--wave"))];
}

/** @param {Query} query @param {Band} band @param {Viewport} viewport */
function curves(query, { top, height }, { view, width }) {
  const consensus = valueOf("consensus", query);
  if (!consensus) return [];
  /** @param {number} index */
  const row = (index) => {
    const { times, values } = seriesOf(consensus.curves).points(index, view, width);
    return { x: times, y: values.map((value) => top + 6 + (1 - value) * (height - 12)) };
  };
  const [hex, isFocus, mean] = [colour(colourOf(query)), query === focus(), row(MEAN)];
  const line = { color: faded(hex, isFocus ? 1 : 0.6), width: isFocus ? 1.7 : 1.1 };
  const traces = [
    area(mean.x, row(HIGHEST).y, row(LOWEST).y, faded(hex, isFocus ? 0.2 : 0.08)),
    { ...mean, mode: "lines", line },
  ];
  const dashed = { color: faded(hex, 0.7), width: 1, dash: "2px,2px" };
  return isFocus ? [...traces, { ...row(RELEVANCE), mode: "lines", line: dashed }] : traces;
}

/** What a band holds, for drawing and for the pointer. @param {Band} band @returns {Bar[]} */
export function barsOf({ kind, query, label, member }) {
  const [hex, muted, good, bad] = [colourOf(query), "--muted", "--good", "--alarm"].map(colour);
  /** @param {{file: string}} place */
  const isHere = ({ file }) => file === state.file;
  if (member) return member.spans.map(([start, end, score]) => ({ start, end, text: score.toFixed(2), fill: hex }));
  if (!query) {
    const labels = state.work?.truth?.labels.filter((each) => isHere(each) && each.text === label) ?? [];
    return labels.flatMap(({ windows }) =>
      windows.map(([start, end]) => ({ start, end, text: "", fill: faded(muted, 0.55) })),
    );
  }
  if (kind === "edited")
    return (valueOf("edited", query) ?? [])
      .filter(isHere)
      .map((span) => ({ ...span, text: "", fill: faded(hex, 0.45) }));
  if (kind === "truth") {
    return (valueOf("ranking", query)?.truth?.windows ?? []).filter(isHere).map((window) => {
      const isHit = (window.foundAt ?? -1) >= thresholdOf(query);
      return isHit
        ? { ...window, text: "hit", fill: good }
        : { ...window, text: "miss", fill: faded(bad, 0.12), ink: bad, outline: bad };
    });
  }
  return rowsOf(query)
    .matches.filter(isHere)
    .map((row) => {
      const bar = { start: row.start, end: row.end, row };
      if (row.verdict === "rejected") return { ...bar, text: "✕", fill: CLEAR, ink: muted, outline: faded(muted, 0.6) };
      if (row.right === false) return { ...bar, text: "false", fill: faded(hex, 0.2), ink: bad, outline: bad };
      return {
        ...bar,
        text: row.verdict ? "✓" : row.score.toFixed(2),
        fill: faded(hex, row.verdict ? 1 : Math.min(1, 0.6 + row.score / 2)),
      };
    });
}

/** @param {Band} band @param {Viewport} viewport */
function bars(band, { view, pixel }) {
  const shown = barsOf(band).filter(({ start, end }) => end > view.start && start < view.end);
  const [lengths, surface] = [shown.map(({ start, end }) => Math.max(end - start, 3 * pixel)), colour("--surface")];
  return {
    type: "bar",
    name: band.kind,
    orientation: "h",
    base: shown.map(({ start }) => start),
    x: lengths,
    y: shown.map(() => band.top + band.height / 2),
    width: band.height - 9,
    text: shown.map(({ text }, at) => (lengths[at] > (5 + 6 * text.length) * pixel ? text : "")),
    textposition: "inside",
    insidetextanchor: "middle",
    constraintext: "none",
    textangle: 0,
    textfont: { color: shown.map(({ ink }) => ink ?? surface), weight: 600 },
    marker: {
      color: shown.map(({ fill }) => fill),
      line: {
        color: shown.map(({ outline }) => outline ?? CLEAR),
        width: shown.map(({ outline }) => (outline ? 1.5 : 0)),
      },
      cornerradius: 3,
    },
  };
}

/** @param {HTMLCanvasElement} canvas @param {Span} span @param {number} top @param {number} height */
function image(canvas, { start, end }, top, height) {
  const place = { x: start, sizex: end - start, y: top, sizey: height, xref: "x", yref: "y" };
  return { ...place, source: canvas.toDataURL(), sizing: "stretch" };
}
