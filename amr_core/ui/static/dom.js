// The page's elements. Text only ever enters through text nodes, never as HTML.
// They lie in a shadow tree, which Gradio's styles and another app's ids cannot reach.

const container = document.createElement("div");
export const root = container.attachShadow({ mode: "open" });
root.innerHTML = MARKUP;

/** @param {HTMLElement} parent */
export const mount = (parent) => parent.append(container);
export const $ = /** @type {ElementById} */ ((id) => root.getElementById(id));
/** @param {string} name */
export const colour = (name) => getComputedStyle($("app")).getPropertyValue(name).trim();

/** @typedef {Node | string | false | null | undefined} Child */

/** @param {Child[]} children */
const present = (children) => children.filter((child) => child !== false && child != null);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...present(children));
  return node;
}

/** @param {string} className @param {Child[]} children */
export const box = (className, ...children) => element("span", { className }, ...children);
/** @param {string} name */
export const icon = (name) => element("i", { className: `icon ${name}` });
/** @param {string} className @param {() => unknown} action @param {Child[]} children */
export const button = (className, action, ...children) =>
  element("button", { className, type: "button", onclick: () => action() }, ...children);

/** @param {string} name @param {string} title @param {() => unknown} action */
export const iconButton = (name, title, action) =>
  Object.assign(button(`plain ${name}-button`, action, icon(name)), { title, ariaLabel: title });

/** A click is lost if its target is replaced under the pointer, so that waits for the release. */
const press = {
  target: /** @type {Node | null} */ (null),
  waiting: /** @type {Map<HTMLElement, Child[]>} */ (new Map()),
};
root.addEventListener("pointerdown", (event) => (press.target = targetOf(event).closest("button, label, input")));
for (const name of ["pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(name, () =>
    setTimeout(() => {
      press.target = null;
      for (const [node, children] of press.waiting) refill(node, children);
    }),
  );
}

/**
 * Replace a node's children, and keep the keyboard on the control with the same id.
 * @param {HTMLElement} node @param {Child[]} children
 */
export function refill(node, children) {
  if (node.contains(press.target)) return void press.waiting.set(node, children);
  press.waiting.delete(node);
  const id = node.contains(root.activeElement) && root.activeElement?.id;
  node.replaceChildren(...present(children));
  if (id) root.getElementById(id)?.focus({ preventScroll: true });
}

/** Set a text, and hide its element if there is none. @param {string} id @param {string | false | null} [text] */
export function say(id, text) {
  $(id).hidden = !text;
  $(id).textContent = text || "";
}

/** The element that an event began at, inside the shadow tree too. @param {Event} event */
export const targetOf = (event) => /** @type {HTMLElement} */ (event.composedPath()[0]);

/** @param {string} href @param {string} name */
export const download = (href, name) => element("a", { href, download: name }).click();
