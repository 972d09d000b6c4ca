// The Plotly figure for one view. Its x is seconds and its y is pixels, so that it meets the
// headers exactly. Its cost follows the width of the screen, not the length of the recording.
// Plotly reads markup in text, so no name or query is ever handed to it.

import { RULER } from "./tracks.js";
import { clock, colour, faded } from "./util.js";

const [MEAN, LOWEST, HIGHEST, RELEVANCE] = [0, 1, 2, 3]; // the rows of a search's curves
const TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
const HEAT = [[12, 10, 32], [72, 28, 112], [176, 54, 108], [246, 132, 62], [252, 246, 190]];

export function figure(panel, tracks, view, width, spectrogram) {
  const frame = { view, width, pixel: (view.end - view.start) / width };
  const [data, images] = [[], []];
  for (const band of tracks.bands) {
    if (band.kind === "waveform") data.push(waveform(panel.recording.waveform, band, frame));
    if (band.kind === "curves") data.push(...curves(panel, band, frame));
    if (band.kind === "consensus") data.push(consensus(panel, band, frame));
    if (band.kind === "spectrogram" && spectrogram) images.push(...heat(spectrogram, band, frame));
  }
  if (tracks.lanes.length) images.push(lanes(panel, tracks, frame));
  const layout = {
    width,
    height: tracks.height + RULER,
    margin: { t: RULER, l: 0, r: 0, b: 0 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11 },
    showlegend: false,
    barmode: "overlay",
    xaxis: ruler(frame),
    yaxis: { range: [tracks.height, 0], visible: false },
    images,
  };
  return { data, layout };
}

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
    ticktext: tickvals.map((time) => clock(time, step < 1 ? 1 : 0)),
    tickfont: { color: colour("--muted") },
    gridcolor: faded(colour("--muted"), 0.13),
    zeroline: false,
  };
}

function area(times, upper, lower, fillcolor) {
  const [x, y] = [[...times, ...times.toReversed()], [...upper, ...lower.toReversed()]];
  return { x, y, mode: "none", fill: "toself", fillcolor };
}

function waveform(strip, { top, height }, { view, width }) {
  const { times, values } = strip.points(0, view, width);
  const side = (sign) => values.map((v) => top + height / 2 + sign * (0.4 + v * (height / 2 - 5)));
  return area(times, side(-1), side(1), colour("--wave"));
}

function curves(panel, { top, height }, { view, width }) {
  return panel.answered.flatMap((search) => {
    const row = (index) => {
      const { times, values } = search.curves.points(index, view, width);
      return { x: times, y: values.map((value) => top + 6 + (1 - value) * (height - 12)) };
    };
    const [tint, focused] = [colour(search.colour), search === panel.focus];
    const mean = row(MEAN);
    const line = { color: faded(tint, focused ? 1 : 0.6), width: focused ? 1.7 : 1.1 };
    const traces = [
      area(mean.x, row(HIGHEST).y, row(LOWEST).y, faded(tint, focused ? 0.2 : 0.08)),
      { ...mean, mode: "lines", line },
    ];
    const own = { color: faded(tint, 0.7), width: 1, dash: "2px,2px" };
    return focused ? [...traces, { ...row(RELEVANCE), mode: "lines", line: own }] : traces;
  });
}

function consensus(panel, { search, top, height }, { view, pixel }) {
  const shown = panel.matches(search).filter((m) => m.end > view.start && m.start < view.end);
  const lengths = shown.map((moment) => Math.max(moment.end - moment.start, 3 * pixel));
  const tint = colour(search.colour);
  const shades = shown.map(({ score }) => faded(tint, Math.min(1, 0.6 + score / 2)));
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

function image(canvas, start, end, top, height) {
  const place = { x: start, sizex: end - start, y: top, sizey: height, xref: "x", yref: "y" };
  return { ...place, source: canvas.toDataURL(), sizing: "stretch" };
}

function blank(width, height) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  return canvas.getContext("2d", { willReadFrequently: true });
}

/** One picture for all members: as shapes, their tens of thousands of spans would take seconds. */
function lanes(panel, tracks, { view, width, pixel }) {
  const top = tracks.lanes[0].top;
  const height = tracks.height - top;
  const pen = blank(width * devicePixelRatio, height * devicePixelRatio);
  pen.scale(devicePixelRatio, devicePixelRatio);
  const ballots = panel.ballots();
  for (const { member, ...lane } of tracks.lanes) {
    const gap = lane.height > 8 ? 2 : 0.5;
    const place = ([start, end]) => {
      const [left, length] = [(start - view.start) / pixel, (end - start) / pixel];
      return [left, lane.top - top + gap, Math.max(length, 1.5), lane.height - 2 * gap];
    };
    pen.fillStyle = colour(panel.without.has(member.name) ? "--wave" : panel.focus.colour);
    for (const span of member.spans.toReversed()) { // the best lies on top
      if (span[1] < view.start || span[0] > view.end) continue;
      pen.globalAlpha = 0.05 + 0.9 * span[2];
      pen.clearRect(...place(span));
      pen.fillRect(...place(span));
    }
    if (ballots.has(member.name) && lane.height > 8) {
      Object.assign(pen, { globalAlpha: 0.85, strokeStyle: colour("--text") });
      pen.strokeRect(...place(ballots.get(member.name)));
    }
  }
  return image(pen.canvas, view.start, view.end, top, height);
}

function heat(strip, { top, height }, { view, width }) {
  const rows = Array.from({ length: strip.rows }, (_, row) => strip.points(row, view, width));
  const { times, spacing } = rows[0];
  if (!times.length) return [];
  const picture = new ImageData(times.length, rows.length);
  rows.toReversed().forEach(({ values }, y) => {
    values.forEach((value, x) => {
      const level = value * (HEAT.length - 1.001);
      const [low, high] = HEAT.slice(Math.floor(level));
      const mixed = low.map((part, at) => part + (high[at] - part) * (level % 1));
      picture.data.set([...mixed, 255], 4 * (y * times.length + x));
    });
  });
  const pen = blank(picture.width, picture.height);
  pen.putImageData(picture, 0, 0);
  return [image(pen.canvas, times[0] - spacing / 2, times.at(-1) + spacing / 2, top, height)];
}
