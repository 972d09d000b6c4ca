// Numbers, times and spans.

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
/** @param {number} number @param {string} noun */
export const count = (number, noun, plural = `${noun}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
export const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
/** @param {number} seconds */
export const toMillisecond = (seconds) => Math.round(1000 * seconds) / 1000;
/** @param {Place} place */
export const placeId = ({ file, start, end }) => `${file}@${start}-${end}`;

/** @param {number} bytes */
export function formatSize(bytes) {
  const megabytes = bytes / 2 ** 20;
  return megabytes < 1000 ? `${+megabytes.toPrecision(3)} MB` : `${+(megabytes / 1000).toFixed(1)} GB`;
}

/** A #rrggbb colour with an opacity. @param {string} hex @param {number} opacity */
export function faded(hex, opacity) {
  const parts = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  return `rgba(${parts},${opacity.toFixed(2)})`;
}

/**
 * 1:05.3, or 1:00:05.3 past the hour. It rounds first, so that 59.96 carries into the minute.
 * @param {number} time
 */
export function formatTime(time, digits = 1) {
  const rounded = Number(time.toFixed(digits));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const seconds = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return `${hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes}:${seconds}`;
}

/** @param {Span} span */
export const formatSpan = ({ start, end }) => `${formatTime(start)} – ${formatTime(end)}`;

/**
 * The date and time of day, `seconds` into a recording. It is never moved to another zone.
 * @param {StartTime} startTime @param {number} seconds
 */
export function formatDate({ milliseconds, zone }, seconds) {
  const date = new Date(milliseconds + 100 * Math.round(10 * seconds)); // rounded as by formatTime
  return date.toISOString().slice(0, 19).replace("T", " ") + zone;
}

/**
 * The span that overlaps `target` best, if any does.
 * @template {Span} T @param {T[]} spans @param {Span} target
 */
export function closest(spans, target) {
  let [best, most] = [/** @type {T | undefined} */ (undefined), 0];
  for (const span of spans) {
    const shared = Math.min(span.end, target.end) - Math.max(span.start, target.start);
    const iou = shared / (Math.max(span.end, target.end) - Math.min(span.start, target.start));
    if (iou > most) [best, most] = [span, iou];
  }
  return best;
}

/** @param {unknown[]} first @param {unknown[]} second */
export const areSame = (first, second) =>
  first.length === second.length && first.every((each, at) => each === second[at]);
