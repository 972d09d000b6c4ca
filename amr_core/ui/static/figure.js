// The Plotly figure for one view. Its x is seconds and its y is pixels, so that it meets the
// headers exactly. Its cost follows the width of the screen, not the length of the recording.
// Plotly reads markup in text, so no name or query is ever handed to it.

import { RULER } from "./rows.js";
import { formatTime, colour, faded } from "./util.js";

/** @import { Panel } from "./panel.js" */
/** @import { Rows } from "./rows.js" */

const [MEAN, LOWEST, HIGHEST, RELEVANCE] = [0, 1, 2, 3]; // the rows of a search's curves
const TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
const COLOUR_MAP = [[12, 10, 32], [72, 28, 112], [176, 54, 108], [246, 132, 62], [252, 246, 190]];

/**
 * @param {Panel} panel
 * @param {Rows} rows
 * @param {Span} view
 * @param {number} width
 * @param {Series} spectrogram
 */
export function figure(panel, rows, view, width, spectrogram) {
  const viewport = { view, width, pixel: (view.end - view.start) / width };
  const data = [];
  const images = [];
  for (const band of rows.bands) {
    if (band.kind === "waveform") data.push(waveform(panel.recording.waveform, band, viewport));
    if (band.kind === "curves") data.push(...curves(panel, band, viewport));
    if (band.kind === "consensus") data.push(consensus(panel, band, viewport));
    if (band.kind === "spectrogram" && spectrogram) images.push(...heatmap(spectrogram, band, viewport));
  }
  if (rows.lanes.length) images.push(lanes(panel, rows, viewport));
  const layout = {
    width,
    height: rows.height + RULER,
    margin: { t: RULER, l: 0, r: 0, b: 0 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11 },
    showlegend: false,
    barmode: "overlay",
    xaxis: ruler(viewport),
    yaxis: { range: [rows.height, 0], visible: false },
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
    gridcolor: faded(colour("--muted"), 0.13),
    zeroline: false,
  };
}

/**
 * @param {number[]} times
 * @param {number[]} upper
 * @param {number[]} lower
 * @param {string} fillcolor
 */
function area(times, upper, lower, fillcolor) {
  const [x, y] = [[...times, ...times.toReversed()], [...upper, ...lower.toReversed()]];
  return { x, y, mode: "none", fill: "toself", fillcolor };
}

/** @param {Series} series @param {Row} row @param {Viewport} viewport */
function waveform(series, { top, height }, { view, width }) {
  const { times, values } = series.points(0, view, width);
  /** @param {number} sign */
  const side = (sign) => values.map((v) => top + height / 2 + sign * (0.4 + v * (height / 2 - 5)));
  return area(times, side(-1), side(1), colour("--wave"));
}

/** @param {Panel} panel @param {Row} row @param {Viewport} viewport */
function curves(panel, { top, height }, { view, width }) {
  return panel.answered.flatMap((search) => {
    /** @param {number} index */
    const row = (index) => {
      const { times, values } = search.curves.points(index, view, width);
      return { x: times, y: values.map((value) => top + 6 + (1 - value) * (height - 12)) };
    };
    const [hex, focused] = [colour(search.colour), search === panel.focus];
    const mean = row(MEAN);
    const line = { color: faded(hex, focused ? 1 : 0.6), width: focused ? 1.7 : 1.1 };
    const traces = [
      area(mean.x, row(HIGHEST).y, row(LOWEST).y, faded(hex, focused ? 0.2 : 0.08)),
      { ...mean, mode: "lines", line },
    ];
    const dashed = { color: faded(hex, 0.7), width: 1, dash: "2px,2px" };
    return focused ? [...traces, { ...row(RELEVANCE), mode: "lines", line: dashed }] : traces;
  });
}

/** @param {Panel} panel @param {Row} row @param {Viewport} viewport */
function consensus(panel, { search, top, height }, { view, pixel }) {
  const shown = panel.matches(search).filter((m) => m.end > view.start && m.start < view.end);
  const lengths = shown.map((moment) => Math.max(moment.end - moment.start, 3 * pixel));
  const hex = colour(search.colour);
  const shades = shown.map(({ score }) => faded(hex, Math.min(1, 0.6 + score / 2)));
  return {
    type: "bar",
    orientation: "h",
    base: shown.map((moment) => moment.start),
    x: lengths,
    y: shown.map(() => top + height / 2),
    width: height - 9,
    text: shown.map((moment, at) => (lengths[at] > 30 * pixel ? moment.score.toFixed(2) : "")),
    textposition: "inside",
    insidetextanchor: "middle",
    textfont: { color: colour("--surface"), weight: 600 },
    marker: { color: shades, line: { width: 0 }, cornerradius: 3 },
  };
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number} start
 * @param {number} end
 * @param {number} top
 * @param {number} height
 */
function image(canvas, start, end, top, height) {
  const place = { x: start, sizex: end - start, y: top, sizey: height, xref: "x", yref: "y" };
  return { ...place, source: canvas.toDataURL(), sizing: "stretch" };
}

/** @param {number} width @param {number} height */
function blank(width, height) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  return canvas.getContext("2d", { willReadFrequently: true });
}

/**
 * One picture for all members: as shapes, their tens of thousands of spans would take seconds.
 * @param {Panel} panel @param {Rows} rows @param {Viewport} viewport
 */
function lanes(panel, rows, { view, width, pixel }) {
  const top = rows.lanes[0].top;
  const height = rows.height - top;
  const context = blank(width * devicePixelRatio, height * devicePixelRatio);
  context.scale(devicePixelRatio, devicePixelRatio);
  const votes = panel.selectedVotes();
  for (const { member, ...lane } of rows.lanes) {
    const gap = lane.height > 8 ? 2 : 0.5;
    /** @param {number[]} span @returns {[number, number, number, number]} */
    const place = ([start, end]) => {
      const [left, length] = [(start - view.start) / pixel, (end - start) / pixel];
      return [left, lane.top - top + gap, Math.max(length, 1.5), lane.height - 2 * gap];
    };
    context.fillStyle = colour(panel.without.has(member.name) ? "--wave" : panel.focus.colour);
    for (const span of member.spans.toReversed()) { // the best lies on top
      if (span[1] < view.start || span[0] > view.end) continue;
      context.globalAlpha = 0.05 + 0.9 * span[2];
      context.clearRect(...place(span));
      context.fillRect(...place(span));
    }
    if (votes.has(member.name) && lane.height > 8) {
      Object.assign(context, { globalAlpha: 0.85, strokeStyle: colour("--text") });
      context.strokeRect(...place(votes.get(member.name)));
    }
  }
  return image(context.canvas, view.start, view.end, top, height);
}

/** @param {Series} series @param {Row} row @param {Viewport} viewport */
function heatmap(series, { top, height }, { view, width }) {
  const rows = Array.from({ length: series.rows }, (_, row) => series.points(row, view, width));
  const { times, spacing } = rows[0];
  if (!times.length) return [];
  const picture = new ImageData(times.length, rows.length);
  rows.toReversed().forEach(({ values }, y) => {
    values.forEach((value, x) => {
      const level = value * (COLOUR_MAP.length - 1.001);
      const [low, high] = COLOUR_MAP.slice(Math.floor(level));
      const mixed = low.map((part, at) => part + (high[at] - part) * (level % 1));
      picture.data.set([...mixed, 255], 4 * (y * times.length + x));
    });
  });
  const context = blank(picture.width, picture.height);
  context.putImageData(picture, 0, 0);
  return [image(context.canvas, times[0] - spacing / 2, times.at(-1) + spacing / 2, top, height)];
}
