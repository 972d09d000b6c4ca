// A ranked list of moments, for one recording or for the archive.

import { box, count, element, formatDate, formatSpan, refill } from "./util.js";

const PAGE = 50; // rows; a long recording can match thousands of times

export class MomentList {
  /** @type {ListedMoment[]} */
  matches = [];
  /** @type {ListedMoment[]} */
  moments = [];
  rows = PAGE;

  /** @param {HTMLElement} node @param {(moment: ListedMoment) => unknown} choose */
  constructor(node, choose) {
    this.node = node;
    this.choose = choose;
  }

  /**
   * @param {ListedMoment[]} moments
   * @param {number} threshold
   * @param {number} members
   * @param {ListedMoment} selected
   */
  render(moments, threshold, members, selected) {
    if (moments !== this.moments) this.rows = PAGE;
    const moved = selected !== this.selected;
    this.matches = moments.filter((moment) => moment.score >= threshold);
    this.moments = moments;
    this.selected = selected;
    this.rows = Math.max(this.rows, this.matches.indexOf(selected) + 1);
    const rows = this.matches.slice(0, this.rows).map((m, rank) => this.row(m, rank, members));
    if (this.matches.length > this.rows) {
      const more = element("button", { className: "more" }, `${this.matches.length - this.rows} more`);
      more.onclick = () => {
        this.rows += 4 * PAGE;
        this.render(moments, threshold, members, selected);
      };
      rows.push(more);
    }
    refill(this.node, rows.length ? rows : [this.nothing(moments[0], members)]);
    /** @type {HTMLElement} */
    const current = this.node.querySelector("[aria-current=true]");
    if (moved && current) {
      // Not scrollIntoView, which would move the page away from the timeline.
      this.node.scrollTop = current.offsetTop - (this.node.clientHeight - current.offsetHeight) / 2;
    }
  }

  /** Choose the next or the previous row. @param {number} by */
  step(by) {
    const next = this.matches[Math.max(0, this.matches.indexOf(this.selected) + by)];
    if (next) this.choose(next);
  }

  /** @param {ListedMoment} moment @param {number} rank @param {number} members */
  row(moment, rank, members) {
    const meter = box("meter");
    meter.style.setProperty("--score", String(moment.score));
    const row = element(
      "button",
      { className: "moment", id: `${this.node.id}-${rank}`, onclick: () => this.choose(moment) },
      box("rank", String(rank + 1)),
      box("time", formatSpan(moment)),
      box("score", moment.score.toFixed(2)),
      box("agree", `${moment.voteCount} of ${count(members, "member")}`),
      meter,
      moment.startTime && box("date", formatDate(moment.startTime, moment.start)),
      moment.file && box("file", moment.file),
    );
    row.ariaCurrent = String(moment === this.selected);
    return row;
  }

  /** @param {ListedMoment} best @param {number} members */
  nothing(best, members) {
    const advice = members ? "Try other words." : "Every member is switched off.";
    const node = element("p", { className: "nothing" }, element("b", {}, "Nothing matches."), advice);
    if (best?.score >= 0.01) {
      const guess = [best.file, formatSpan(best), `score ${best.score.toFixed(2)}`].filter(Boolean).join(" · ");
      const onclick = () => this.choose(best);
      node.append(element("button", { className: "guess", onclick }, "Best guess, below the threshold", box("scale", guess)));
    }
    return node;
  }
}
