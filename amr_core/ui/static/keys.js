// The keyboard. A control that was clicked gives the keys back; one reached by Tab keeps its own.

import { $, root, targetOf } from "./dom.js";
import { state } from "./store.js";

const TYPED_IN = "input:is([type=search], [type=text], [type=number]), textarea";

/** @param {Record<string, () => unknown>} actions By key, with "Ctrl+" before it where that is held. */
export function listenForKeys(actions) {
  let isPointing = false;
  const release = () => {
    const active = root.activeElement;
    if (isPointing && active instanceof HTMLElement && !active.matches(TYPED_IN)) active.blur();
  };
  $("app").addEventListener("pointerdown", () => (isPointing = true));
  $("app").addEventListener("click", (event) => targetOf(event).closest("select") || release());
  $("app").addEventListener("change", release);

  addEventListener("keydown", (event) => {
    const target = targetOf(event);
    const key =
      (event.ctrlKey || event.metaKey ? "Ctrl+" : "") +
      (event.ctrlKey || event.metaKey ? event.key : event.key.replace(/^.$/, (letter) => letter.toLowerCase()));
    if (!target.matches("select")) release();
    isPointing = false;
    if (!state.work || event.altKey || event.isComposing || !actions[key]) return;
    if (target.matches(TYPED_IN)) {
      if (key !== "Escape" && !(target.id === "query" && /Up|Down/.test(key))) return;
      target.blur(); // so that the other keys work from here on
    } else if (target === root.activeElement) {
      const usesArrows = target.matches("select, [type=range], [type=radio]") && key.startsWith("Arrow");
      if (usesArrows || target.matches("select") || (key === " " && !target.matches(".pick, [type=range]"))) return;
    }
    event.preventDefault();
    actions[key]();
  });
}
