// What is painted on a canvas: spectrograms, and the members' lanes.

import { colour } from "./dom.js";
import { colourOf, focus, selectedVotes, valueOf } from "./reading.js";
import { seriesOf } from "./series.js";
import { state } from "./store.js";

const COLOUR_MAP = [
  [12, 10, 32],
  [72, 28, 112],
  [176, 54, 108],
  [246, 132, 62],
  [252, 246, 190],
];
const SHADES = Array.from({ length: 256 }, (_, byte) => {
  const level = (byte / 255) * (COLOUR_MAP.length - 1.001);
  const [low, high] = COLOUR_MAP.slice(Math.floor(level));
  return [...low.map((part, at) => part + (high[at] - part) * (level % 1)), 255];
});

/** @param {number} width @param {number} height */
function blank(width, height) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  return /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { willReadFrequently: true }));
}

/** A picture with the seconds that it spans. @param {PackedSeries} packed @param {Span} view @param {number} width */
export function spectrogramPicture(packed, view, width) {
  const series = seriesOf(packed);
  const rows = Array.from({ length: series.rows }, (_, row) => series.points(row, view, width));
  const { times, spacing } = rows[0];
  if (!times.length) return undefined;
  const picture = new ImageData(times.length, rows.length);
  rows.toReversed().forEach(({ values }, y) => {
    values.forEach((value, x) => picture.data.set(SHADES[Math.round(255 * value)], 4 * (y * times.length + x)));
  });
  const context = blank(picture.width, picture.height);
  context.putImageData(picture, 0, 0);
  return { canvas: context.canvas, start: times[0] - spacing / 2, end: times[times.length - 1] + spacing / 2 };
}

/**
 * One picture for all members: as shapes, their tens of thousands of spans would take seconds.
 * @param {Band[]} lanes @param {number} height From the first lane down. @param {Viewport} viewport
 */
export function lanesPicture(lanes, height, { view, width, pixel }) {
  const context = blank(width * devicePixelRatio, height * devicePixelRatio);
  context.scale(devicePixelRatio, devicePixelRatio);
  context.translate(0, -lanes[0].top);
  const [votes, curves] = [selectedVotes(), valueOf("members", focus())?.curves];
  const [on, off, ink] = [colourOf(focus()), "--wave", "--text"].map(colour);
  for (const { member, ...lane } of lanes) {
    if (!member) continue;
    const isUnfolded = lane.height > 8;
    const showsCurve = state.curves && isUnfolded;
    const gap = isUnfolded ? 2 : 0.5;
    /** @param {number} start @param {number} end @returns {[number, number, number, number]} */
    const place = (start, end) => [
      (start - view.start) / pixel,
      lane.top + gap,
      Math.max((end - start) / pixel, 1.5),
      lane.height - 2 * gap,
    ];
    context.fillStyle = state.work?.without.includes(member.name) ? off : on;
    context.strokeStyle = ink;
    for (const [start, end, score] of member.spans.toReversed()) {
      // the best lies on top
      if (end < view.start || start > view.end) continue;
      context.globalAlpha = (0.05 + 0.9 * score) * (showsCurve ? 0.5 : 1);
      context.clearRect(...place(start, end));
      context.fillRect(...place(start, end));
    }
    context.globalAlpha = 0.8;
    const vote = votes.get(member.name);
    if (vote && isUnfolded && !showsCurve) context.strokeRect(...place(vote.start, vote.end));
    if (!showsCurve || !curves || member.curve === null) continue;
    const { times, values } = seriesOf(curves).points(member.curve, view, width);
    context.beginPath();
    times.forEach((time, at) =>
      context.lineTo((time - view.start) / pixel, lane.top + 3 + (1 - values[at]) * (lane.height - 6)),
    );
    context.stroke();
  }
  return context.canvas;
}
