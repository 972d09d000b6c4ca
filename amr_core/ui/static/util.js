// Small helpers. Text only ever enters the page through text nodes, never as HTML.

export const $ = /** @type {ElementById} */ ((id) => document.getElementById(id));
/** @type {HostData & StandaloneData} */
export const pageData = JSON.parse($("data").textContent);
/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
/** @param {string} name */
export const colour = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();
/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

/** @param {string} className @param {(Node | string)[]} children */
export const box = (className, ...children) => element("span", { className }, ...children);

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
 * The moment that overlaps `target` best, if any does.
 * @template {Span} T @param {T[]} moments @param {Span} target
 */
export function closest(moments, target) {
  /** @param {Span} span */
  const iou = ({ start, end }) =>
    (Math.min(end, target.end) - Math.max(start, target.start)) /
    (Math.max(end, target.end) - Math.min(start, target.start));
  return moments.reduce((best, next) => (iou(next) > (best ? iou(best) : 0) ? next : best), null);
}

/**
 * Replace a node's children, and keep the keyboard on the control with the same id.
 * @param {HTMLElement} node @param {Node[]} children
 */
export function refill(node, children) {
  const id = node.contains(document.activeElement) && document.activeElement.id;
  node.replaceChildren(...children);
  if (id) $(id)?.focus({ preventScroll: true });
}
