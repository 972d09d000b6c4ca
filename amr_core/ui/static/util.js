// Small helpers. Text only ever enters the page through text nodes, never as HTML.

export const $ = (id) => document.getElementById(id);
export const given = JSON.parse($("data").textContent);
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
export const colour = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export const box = (className, ...children) => element("span", { className }, ...children);

/** A #rrggbb colour with an opacity. */
export function faded(hex, opacity) {
  const parts = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  return `rgba(${parts},${opacity.toFixed(2)})`;
}

/** 1:05.3, or 1:00:05.3 past the hour. It rounds first, so that 59.96 carries into the minute. */
export function clock(time, digits = 1) {
  const rounded = Number(time.toFixed(digits));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const seconds = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return `${hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes}:${seconds}`;
}

export const stretch = ({ start, end }) => `${clock(start)} – ${clock(end)}`;

/** The moment that overlaps `target` best, if any does. */
export function closest(moments, target) {
  const iou = ({ start, end }) =>
    (Math.min(end, target.end) - Math.max(start, target.start)) /
    (Math.max(end, target.end) - Math.min(start, target.start));
  return moments.reduce((best, next) => (iou(next) > (best ? iou(best) : 0) ? next : best), null);
}

/** Replace a node's children, and keep the keyboard on the control with the same id. */
export function refill(node, children) {
  const id = node.contains(document.activeElement) && document.activeElement.id;
  node.replaceChildren(...children);
  if (id) $(id)?.focus({ preventScroll: true });
}
