// The archive's counts: the chart of `amr count`, in the page's colours.

import { $, colour, say } from "./dom.js";
import { colourOf, focus, isArchive, valueOf } from "./reading.js";
import { state, update, watch } from "./store.js";
import { count, faded } from "./util.js";

function render() {
  const query = focus();
  const counts = query && isArchive() ? valueOf("counts", query) : undefined;
  $("counts").hidden = !counts;
  $("by").value = state.by;
  if (!counts || !state.plotly) return;
  $("counted").textContent = query?.name ?? "";
  say(
    "undated",
    state.by !== "file" &&
      counts.undated > 0 &&
      `Counted from their own start, as they tell no date: ${count(counts.undated, "file")}.`,
  );

  const [hex, surface, line, muted] = [colourOf(query), "--surface", "--line", "--muted"].map(colour);
  const { data, layout } = structuredClone(counts.figure);
  for (const trace of data) {
    Object.assign(
      trace,
      trace.type === "bar"
        ? { marker: { color: hex, line: { width: 0 } } }
        : {
            colorscale: [
              [0, surface],
              [1, hex],
            ],
          },
    );
    if (trace.colorbar) trace.colorbar.outlinecolor = line;
  }
  for (const shape of layout.shapes ?? []) Object.assign(shape, { fillcolor: faded(muted, 0.3), line: { width: 0 } });
  for (const axis of Object.keys(layout).filter((key) => /^[xy]axis/.test(key))) {
    Object.assign(layout[axis], { gridcolor: line, zerolinecolor: line, fixedrange: true });
    if (layout[axis].title) layout[axis].title.font = { size: 11 };
  }
  const font = { family: getComputedStyle($("app")).fontFamily, size: 11, color: muted };
  const size = { width: $("chart").clientWidth, height: Math.round(0.72 * layout.height) };
  Plotly.react(
    $("chart"),
    data,
    { ...layout, ...size, font, paper_bgcolor: surface, plot_bgcolor: surface },
    { displayModeBar: false },
  );
}

export function setUpCounts() {
  watch(() => [valueOf("counts", focus()), state.by, state.dark, state.plotly], render);
  addEventListener("resize", render);
  $("by").onchange = () => update({ by: $("by").value });
}
