// A ranked list of moments, for one recording or for the archive.

import { box, count, element, refill, stretch } from "./util.js";

const PAGE = 50; // rows; a long recording can match thousands of times

export class MomentList {
  constructor(node, choose) {
    Object.assign(this, { node, choose, rows: PAGE, matches: [] });
  }

  render(moments, threshold, members, selected) {
    if (moments !== this.moments) this.rows = PAGE;
    const moved = selected !== this.selected;
    this.matches = moments.filter((moment) => moment.score >= threshold);
    Object.assign(this, { moments, selected });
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
    const current = this.node.querySelector("[aria-current=true]");
    if (moved && current) {
      // Not scrollIntoView, which would move the page away from the timeline.
      this.node.scrollTop = current.offsetTop - (this.node.clientHeight - current.offsetHeight) / 2;
    }
  }

  /** Choose the next or the previous row. */
  step(by) {
    const next = this.matches[Math.max(0, this.matches.indexOf(this.selected) + by)];
    if (next) this.choose(next);
  }

  row(moment, rank, members) {
    const meter = box("meter");
    meter.style.setProperty("--score", moment.score);
    const row = element(
      "button",
      { className: "moment", id: `${this.node.id}-${rank}`, onclick: () => this.choose(moment) },
      box("rank", String(rank + 1)),
      box("time", stretch(moment)),
      box("score", moment.score.toFixed(2)),
      box("agree", `${moment.agree} of ${count(members, "member")}`),
      meter,
      moment.file && box("file", moment.file),
    );
    row.ariaCurrent = moment === this.selected;
    return row;
  }

  nothing(best, members) {
    let advice = "Try other words.";
    if (!members) advice = "Every member is switched off.";
    else if (best?.score >= 0.01) {
      advice = `The best candidate scores ${best.score.toFixed(2)}. Lower the threshold or try other words.`;
    }
    return element("p", { className: "nothing" }, element("b", {}, "Nothing matches."), advice);
  }
}
