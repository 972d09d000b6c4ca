// Who voted for the selected moment, who did not, and how far their starts and ends spread.

import { $, box, count, element, formatSpan } from "./util.js";

/** @import { Panel } from "./panel.js" */

/** @param {Panel} panel */
export function renderVotes(panel) {
  const { selected, focus } = panel;
  $("votes").hidden = !selected;
  if (!selected) return;
  const votes = panel.selectedVotes();
  const [starts, ends] = [0, 1].map((edge) => [...votes.values()].map((span) => span[edge]));
  const [first, last] = [Math.min(selected.start, ...starts), Math.max(selected.end, ...ends)];
  /** @param {number} seconds */
  const percent = (seconds) => `${(100 * seconds) / (last - first)}%`;
  /** @param {string} className @param {string} name @param {number[]} span */
  const vote = (className, name, [start, end]) => {
    const bar = box("bar");
    Object.assign(bar.style, { left: percent(start - first), width: percent(end - start) });
    const title = `${name}: ${formatSpan({ start, end })}`;
    return element("div", { className, title }, box("name", name), box("range", bar));
  };
  /** @param {number[]} times */
  const spread = (times) => `${(Math.max(...times) - Math.min(...times)).toFixed(2)} s`;

  $("votes-time").textContent = formatSpan(selected);
  $("tally").textContent = `${votes.size} of ${focus.voters.length}`;
  $("start-spread").textContent = votes.size > 1 ? spread(starts) : "–";
  $("end-spread").textContent = votes.size > 1 ? spread(ends) : "–";
  $("vote-spans").style.setProperty("--start", percent(selected.start - first));
  $("vote-spans").style.setProperty("--end", percent(selected.end - first));
  $("vote-spans").replaceChildren(
    vote("vote whole", "consensus", [selected.start, selected.end]),
    ...[...votes].map(([name, span]) => vote("vote", name, span)),
  );
  const nonVoters = focus.voters.filter((name) => !votes.has(name));
  $("non-voters").hidden = !nonVoters.length;
  $("non-voters").replaceChildren(
    element("b", {}, `${count(nonVoters.length, "member")} did not vote for it: `),
    nonVoters.join(", "),
  );
}
