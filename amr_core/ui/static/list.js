// The focused query's moments: its threshold, the matches, and the guesses under them.

import { adjustQuery, choose, toggleVerdict } from "./actions.js";
import { $, box, button, element, icon, iconButton, refill, say } from "./dom.js";
import {
  byPlace,
  encoder,
  focus,
  isArchive,
  listedRows,
  rowsOf,
  selectedRow,
  thresholdOf,
  valueOf,
} from "./reading.js";
import { FIRST_ROWS, state, update, watch } from "./store.js";
import { count, formatDate, formatSpan } from "./util.js";

/** @param {Row} row */
export function verdictButtons(row) {
  const [accept, reject] = [
    iconButton("accept", "Accept (Y)", () => toggleVerdict("accepted", row)),
    iconButton("reject", "Reject (N)", () => toggleVerdict("rejected", row)),
  ];
  accept.ariaPressed = String(row.verdict === "accepted");
  reject.ariaPressed = String(row.verdict === "rejected");
  return box("verdicts served", accept, reject);
}

/** @param {Row} row @param {Ranking | undefined} ranking @param {string} [likeness] */
function details(row, ranking, likeness) {
  if (likeness) return `sounds like “${likeness}”`;
  if (!row.found || row.verdict === "added") return "added in review";
  const isMoved = row.found.start !== row.start || row.found.end !== row.end;
  const votes = row.votes !== null && ranking && `${row.votes} of ${count(ranking.members, "member")}`;
  return [!state.host.served && row.verdict, votes, isMoved && "edited"].filter(Boolean).join(" · ");
}

/** @param {Query} query @param {"matches" | "guesses"} kind */
function rows(query, kind) {
  const [ranking, selected, likenessOf] = [valueOf("ranking", query), selectedRow(), byPlace("likenesses", query)];
  const [listed, all] = [listedRows(query)[kind], rowsOf(query)[kind]];
  const startTimes = new Map(ranking?.files.map(({ name, startTime }) => [name, startTime]));
  /** @type {HTMLElement[]} */
  const nodes = listed.map((row, rank) => {
    const [meter, startTime] = [box("meter"), startTimes.get(row.file)];
    meter.style.setProperty("--score", String(row.score));
    const isFalse = row.right === false && kind === "matches" && row.verdict !== "rejected";
    const outcome = row.right ? "hit" : isFalse && "false";
    const pick = button(
      "pick",
      () => choose(row),
      box("cue", state.host.served ? icon("play") : String(rank + 1)),
      box("time", formatSpan(row), outcome && box(`tag ${outcome}`, outcome)),
      box("score", row.found ? row.score.toFixed(2) : ""),
      box("details", details(row, ranking, kind === "guesses" ? likenessOf(row) : "")),
      row.found && meter,
      row.label ? box("label", row.label) : null,
      isArchive() && box("file", row.file),
      startTime && box("date", formatDate(startTime, row.start)),
    );
    pick.id = `${kind}-${rank}`;
    const node = element("div", { className: `moment ${row.verdict ?? ""}` }, pick, verdictButtons(row));
    node.ariaCurrent = String(row === selected);
    return node;
  });
  if (listed.length && all.length > listed.length) {
    const more = () => update({ shown: { ...state.shown, [kind]: listed.length + 4 * FIRST_ROWS[kind] } });
    nodes.push(button("more", more, `${(all.length - listed.length).toLocaleString("en")} more`));
  }
  return nodes;
}

/** @param {Ranking} ranking */
function nothing(ranking) {
  const advice = ranking.members ? "Try other words, or search by example." : "Every member is switched off.";
  return element("p", { className: "nothing" }, element("b", {}, "Nothing matches."), advice);
}

function render() {
  const query = focus();
  const ranking = query && valueOf("ranking", query);
  $("results").hidden = !ranking && !query?.marks.length;
  if (!query) return;
  const [{ matches, guesses, count: found }, threshold] = [rowsOf(query), thresholdOf(query)];
  const isPartial = !isArchive() && valueOf("overview")?.partial;
  $("found").textContent = count(found, "moment") + (isPartial ? " so far" : "");
  $("threshold").valueAsNumber = threshold;
  $("threshold-value").textContent = threshold.toFixed(2);
  $("threshold-reset").disabled = threshold === encoder().threshold;
  $("sort").value = state.sort;
  refill($("moments"), matches.length ? rows(query, "matches") : [ranking && nothing(ranking)]);
  $("guesses").hidden = !guesses.length;
  $("guesses").open = listedRows(query).guesses.length > 0;
  $("guess-count").textContent = count(guesses.length, "guess", "guesses");
  refill($("guess-list"), rows(query, "guesses"));

  $("coverage").hidden = !isArchive() || !ranking;
  say("searched", ranking?.coverage);
  refill($("passed-over"), ranking?.passedOver.map((line) => element("li", {}, line)) ?? []);
}

/** Not scrollIntoView, which would move the page away from the timeline. */
function scrollToSelected() {
  const [list, row] = [$("list"), $("list").querySelector("[aria-current=true]")];
  if (!row) return;
  const [outer, inner] = [list.getBoundingClientRect(), row.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom)
    list.scrollTop += inner.top - outer.top - (outer.height - inner.height) / 2;
}

export function setUpList() {
  const answers = () => [valueOf("ranking", focus()), valueOf("likenesses", focus()), valueOf("overview")];
  watch(() => [focus(), selectedRow(), ...answers(), state.sort, state.shown, state.guesses], render);
  watch(() => [selectedRow()?.id, state.sort, valueOf("ranking", focus())], scrollToSelected);
  $("threshold").oninput = () => {
    adjustQuery({ threshold: $("threshold").valueAsNumber });
    update({ sliding: true });
  };
  $("threshold").onchange = () => update({ sliding: false });
  $("threshold-reset").onclick = () => adjustQuery({ threshold: null });
  $("sort").onchange = () => update({ sort: $("sort").value });
  $("guess-summary").onclick = (event) => {
    event.preventDefault();
    const [query, row] = [focus(), selectedRow()];
    if ($("guesses").open && query && row && rowsOf(query).guesses.includes(row)) update({ selected: null });
    update({ guesses: !$("guesses").open });
  };
}
