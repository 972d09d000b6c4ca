// Who voted for the selected moment, who did not, and how far their edges scatter.

import { $, box, count, element, stretch } from "./util.js";

export function renderVotes(panel) {
  const { selected, focus } = panel;
  $("votes").hidden = !selected;
  if (!selected) return;
  const ballots = panel.ballots();
  const [starts, ends] = [0, 1].map((edge) => [...ballots.values()].map((span) => span[edge]));
  const [first, last] = [Math.min(selected.start, ...starts), Math.max(selected.end, ...ends)];
  const percent = (seconds) => `${(100 * seconds) / (last - first)}%`;
  const ballot = (className, name, [start, end]) => {
    const bar = box("bar");
    Object.assign(bar.style, { left: percent(start - first), width: percent(end - start) });
    const title = `${name}: ${stretch({ start, end })}`;
    return element("div", { className, title }, box("name", name), box("range", bar));
  };
  const scatter = (times) => `${(Math.max(...times) - Math.min(...times)).toFixed(2)} s`;

  $("votes-time").textContent = stretch(selected);
  $("tally").textContent = `${ballots.size} of ${focus.voters.length}`;
  $("start-scatter").textContent = ballots.size > 1 ? scatter(starts) : "–";
  $("end-scatter").textContent = ballots.size > 1 ? scatter(ends) : "–";
  $("ballots").style.setProperty("--start", percent(selected.start - first));
  $("ballots").style.setProperty("--end", percent(selected.end - first));
  $("ballots").replaceChildren(
    ballot("ballot whole", "consensus", [selected.start, selected.end]),
    ...[...ballots].map(([name, span]) => ballot("ballot", name, span)),
  );
  const silent = focus.voters.filter((name) => !ballots.has(name));
  $("dissent").hidden = !silent.length;
  $("dissent").replaceChildren(
    element("b", {}, `${count(silent.length, "member")} did not vote for it: `),
    silent.join(", "),
  );
}
