// The timeline's rows: where each lies, and its header at the left.

import { box, element } from "./util.js";

/** @import { Panel } from "./panel.js" */

export const RULER = 24; // pixels
const LANE = 15;
const FOLDED_LANE = 3;
const MOST_UNFOLDED = 24; // members

export class Rows {
  /** All rows but the members'. @type {Row[]} */
  bands = [];
  /** A row for each member. @type {Row[]} */
  lanes = [];
  /** @type {HTMLElement[]} */
  headers = [];
  height = 0;
  /** The families that the visitor has opened or closed. @type {Map<string, boolean>} */
  unfolded = new Map();

  /** @param {Panel} panel */
  constructor(panel) {
    this.panel = panel;
  }

  /**
   * Fills `bands` and `lanes` with pixel rows counted from the ruler, and returns the headers.
   * @param {boolean} withSpectrogram
   */
  layOut(withSpectrogram) {
    Object.assign(this, { bands: [], lanes: [], headers: [], height: 0 });
    const { answered, focus } = this.panel;
    this.band("waveform", answered.length ? 72 : 140, "Waveform");
    if (withSpectrogram) this.band("spectrogram", 112, "Spectrogram", "0 to 8 kHz");
    if (answered.length) this.band("curves", 88, "Saliency", "0 to 1");
    for (const search of answered) {
      this.bands.push({ kind: "consensus", top: this.height, height: 28, search });
      const row = this.row("consensus", 28, box("dot"), box("name", search.query));
      row.title = `Consensus for “${search.query}”`;
      row.style.setProperty("--query", `var(${search.colour})`);
    }
    const members = focus?.members ?? [];
    const startsUnfolded = members.length <= MOST_UNFOLDED && innerWidth > 700;
    for (const family of new Set(members.map((member) => member.family))) {
      const inFamily = members.filter((member) => member.family === family);
      this.family(family, inFamily, this.unfolded.get(family) ?? startsUnfolded);
    }
    return this.headers;
  }

  /** @param {string} kind @param {number} height @param {Node[]} content */
  row(kind, height, ...content) {
    const row = element("div", { className: `row ${kind}` }, box("header", ...content));
    row.style.height = `${height}px`;
    this.headers.push(row);
    this.height += height;
    return row;
  }

  /** @param {string} kind @param {number} height @param {string} title @param {string} [scale] */
  band(kind, height, title, scale) {
    this.bands.push({ kind, top: this.height, height });
    this.row(`${kind} tall`, height, box("name", title), scale && box("scale", scale));
  }

  /** @param {string} family @param {Member[]} members @param {boolean} unfolded */
  family(family, members, unfolded) {
    const fold = element("button", { className: "fold", id: `fold-${family}`, title: family });
    fold.append(box("name", family), box("scale", String(members.length)));
    fold.ariaExpanded = String(unfolded);
    fold.onclick = () => {
      this.unfolded.set(family, !unfolded);
      this.panel.render();
    };
    const top = this.height;
    const height = unfolded ? 22 : Math.max(26, members.length * FOLDED_LANE + 6);
    this.row("family", height, this.toggle(`family-${family}`, family, members), fold);
    members.forEach((member, index) => {
      if (!unfolded) {
        const share = (height - 6) / members.length;
        this.lanes.push({ member, top: top + 3 + index * share, height: share });
        return;
      }
      this.lanes.push({ member, top: this.height, height: LANE });
      const toggle = this.toggle(`member-${member.name}`, member.name, [member]);
      const short = member.name.replace(`${member.family}-`, ""); // its family stands above it
      const label = element("label", { title: member.name }, toggle, box("name", short));
      const abstains = this.panel.selected && !this.panel.selectedVotes().has(member.name);
      this.row(abstains ? "member abstains" : "member", LANE, label);
    });
    if (unfolded) this.row("gap", 4);
  }

  /** @param {string} id @param {string} name @param {Member[]} members */
  toggle(id, name, members) {
    const { without, hooks } = this.panel;
    if (!hooks.membersChanged) return null;
    const on = members.filter((member) => !without.has(member.name)).length;
    const input = element("input", { type: "checkbox", id, checked: on > 0, ariaLabel: name });
    input.indeterminate = on > 0 && on < members.length;
    input.onchange = () => {
      for (const member of members) without[input.checked ? "delete" : "add"](member.name);
      this.panel.render();
      hooks.membersChanged();
    };
    return input;
  }
}
