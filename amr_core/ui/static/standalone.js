// The stand-alone page: the panel, filled from the data in the file.

import { $ } from "./dom.js";
import { listenForKeys } from "./keys.js";
import { facts, PANEL_KEYS, setUpPanel } from "./panel.js";
import { focus, valueOf } from "./reading.js";
import { state, update, watch } from "./store.js";
import { count } from "./util.js";

/** @param {HTMLElement} parent @param {{work: Work, answers: Record<string, unknown>, ticks: Host["ticks"]}} data */
export function start(parent, { work, answers, ticks }) {
  const [{ name }, [first]] = [work.sources[0], work.queries];
  const encoders = [{ name: work.encoder, terms: "", threshold: first.threshold ?? 0, iou: 0 }];
  update({
    host: { ...state.host, encoders, ticks, served: false },
    work,
    answers: Object.fromEntries(Object.entries(answers).map(([key, value]) => [key, { value }])),
    file: name,
    focus: first.id,
    plotly: true,
  });
  const dark = matchMedia("(prefers-color-scheme: dark)");
  (dark.onchange = () => update({ dark: dark.matches }))();
  setUpPanel(parent);
  listenForKeys(PANEL_KEYS);
  document.title = $("title").textContent = name;
  watch(
    () => [state.focus],
    () => {
      const [ranking, threshold] = [
        valueOf("ranking", focus()),
        work.queries.find(({ id }) => id === state.focus)?.threshold,
      ];
      const settings = [
        `encoder: ${work.encoder}`,
        count(ranking?.members ?? 0, "member"),
        ranking?.fusion,
        `threshold ${threshold?.toFixed(2)}`,
      ];
      $("facts").textContent = [...facts(), ...settings].filter(Boolean).join(" · ");
    },
  );
}
