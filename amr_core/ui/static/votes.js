// Who voted for the selected moment, who did not, and how far each voter's edges lie from it.

import { $, box, element, refill } from "./dom.js";
import { focus, selectedHere, selectedVotes, valueOf } from "./reading.js";
import { watch } from "./store.js";
import { count, formatSpan } from "./util.js";

/** @param {number} seconds */
const signed = (seconds) =>
  Math.abs(seconds) < 0.005 ? "0" : `${seconds < 0 ? "−" : "+"}${Math.abs(seconds).toFixed(2)}`;
/** @param {number[]} times */
const spread = (times) => (times.length > 1 ? `${(Math.max(...times) - Math.min(...times)).toFixed(2)} s` : "–");

function render() {
  const [moment, votes, voters] = [selectedHere()?.found, selectedVotes(), valueOf("consensus", focus())?.voters];
  $("votes").hidden = !moment || !voters;
  if (!moment || !voters) return;
  const [starts, ends] = [[...votes.values()].map(({ start }) => start), [...votes.values()].map(({ end }) => end)];
  const [first, last] = [Math.min(moment.start, ...starts), Math.max(moment.end, ...ends)];
  /** @param {number} seconds */
  const percent = (seconds) => `${(100 * seconds) / (last - first)}%`;
  /** @param {[string, Span]} vote */
  const line = ([name, span]) => {
    const bar = box("bar");
    Object.assign(bar.style, { left: percent(span.start - first), width: percent(span.end - span.start) });
    const [before, after] = [span.start - moment.start, span.end - moment.end].map((offset) =>
      box("offset", signed(offset)),
    );
    return element(
      "div",
      { className: "vote", title: `${name}: ${formatSpan(span)}` },
      box("name", name),
      before,
      box("range", bar),
      after,
    );
  };

  $("votes-time").textContent = formatSpan(moment);
  $("tally").textContent = `${votes.size} of ${voters.length}`;
  $("start-spread").textContent = spread(starts);
  $("end-spread").textContent = spread(ends);
  $("vote-spans").style.setProperty("--start", percent(moment.start - first));
  $("vote-spans").style.setProperty("--end", percent(moment.end - first));
  refill($("vote-spans"), [...votes].map(line));
  const others = voters.filter((name) => !votes.has(name));
  $("non-voters").hidden = !others.length;
  refill($("non-voters"), [
    element("b", {}, `${count(others.length, "member")} did not vote for it: `),
    others.join(", "),
  ]);
}

export const setUpVotes = () => watch(() => [selectedHere(), valueOf("consensus", focus())], render);
