// The focused query against a label file: which label it goes with, and its hits and errors.

import { adjustQuery, changeWork } from "./actions.js";
import { $, box, refill, say } from "./dom.js";
import { focus, rowsOf, thresholdOf, valueOf } from "./reading.js";
import { state, watch } from "./store.js";
import { count } from "./util.js";

function offerLabels() {
  const texts = [...new Set(state.work?.truth?.labels.map(({ text }) => text))].filter(Boolean);
  refill($("truth-label"), [new Option("No label", ""), ...texts.map((text) => new Option(text))]);
}

function render() {
  const [truth, query] = [state.work?.truth, focus()];
  $("truth").hidden = !truth;
  if (!truth) return;
  const compared = query && valueOf("ranking", query)?.truth;
  $("truth-name").textContent = $("truth-name").title = truth.name;
  say("truth-notices", truth.notices.join(" "));
  $("truth-label").value = query?.label ?? compared?.label ?? "";
  $("truth-label").disabled = !query || !state.host.served;
  if (!query || !compared)
    return refill($("truth-tally"), [query ? "Choose the label that this query should find." : ""]);
  const hits = compared.windows.filter(({ foundAt }) => (foundAt ?? -1) >= thresholdOf(query)).length;
  const wrong = rowsOf(query).matches.filter(({ right, verdict }) => right === false && verdict !== "rejected").length;
  /** @param {string} kind @param {number} number @param {string} plural */
  const tag = (kind, number, plural) => box(`tag ${number ? kind : "none"}`, count(number, kind, plural));
  const misses = compared.windows.length - hits;
  refill($("truth-tally"), [tag("hit", hits, "hits"), tag("miss", misses, "misses"), tag("false", wrong, "false")]);
}

export function setUpTruth() {
  watch(() => [state.work?.truth], offerLabels);
  watch(() => [state.work, state.answers, state.focus], render);
  $("truth-label").onchange = () => adjustQuery({ label: $("truth-label").value });
  $("truth-close").onclick = () => {
    changeWork({ truth: null, queries: state.work?.queries.map((query) => ({ ...query, label: null })) });
  };
}
