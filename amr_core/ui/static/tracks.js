// The timeline's rows: where each lies, and its header at the left.

import { box, element } from "./util.js";

export const RULER = 24; // pixels
const LANE = 15;
const FOLDED_LANE = 3;
const MOST_UNFOLDED = 24; // members

export class Tracks {
  constructor(panel) {
    this.panel = panel;
    this.unfolded = new Map(); // the families that the visitor has opened or closed
  }

  /** Fills `bands` and `lanes` with pixel rows counted from the ruler, and returns the headers. */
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
    const roomy = members.length <= MOST_UNFOLDED && innerWidth > 700;
    for (const family of new Set(members.map((member) => member.family))) {
      const own = members.filter((member) => member.family === family);
      this.family(family, own, this.unfolded.get(family) ?? roomy);
    }
    return this.headers;
  }

  row(kind, height, ...content) {
    const row = element("div", { className: `track ${kind}` }, box("header", ...content));
    row.style.height = `${height}px`;
    this.headers.push(row);
    this.height += height;
    return row;
  }

  band(kind, height, title, scale) {
    this.bands.push({ kind, top: this.height, height });
    this.row(`${kind} tall`, height, box("name", title), scale && box("scale", scale));
  }

  family(family, members, unfolded) {
    const fold = element("button", { className: "fold", id: `fold-${family}`, title: family });
    fold.append(box("name", family), box("scale", String(members.length)));
    fold.ariaExpanded = unfolded;
    fold.onclick = () => {
      this.unfolded.set(family, !unfolded);
      this.panel.render();
    };
    const top = this.height;
    const height = unfolded ? 22 : Math.max(26, members.length * FOLDED_LANE + 6);
    this.row("family", height, this.toggle(`family-${family}`, family, members), fold);
    members.forEach((member, seat) => {
      if (!unfolded) {
        const share = (height - 6) / members.length;
        this.lanes.push({ member, top: top + 3 + seat * share, height: share });
        return;
      }
      this.lanes.push({ member, top: this.height, height: LANE });
      const toggle = this.toggle(`member-${member.name}`, member.name, [member]);
      const short = member.name.replace(`${member.family}-`, ""); // its family stands above it
      const label = element("label", { title: member.name }, toggle, box("name", short));
      const silent = this.panel.selected && !this.panel.ballots().has(member.name);
      this.row(silent ? "member silent" : "member", LANE, label);
    });
    if (unfolded) this.row("gap", 4);
  }

  toggle(id, name, members) {
    const { without, hooks } = this.panel;
    if (!hooks.switched) return null;
    const on = members.filter((member) => !without.has(member.name)).length;
    const input = element("input", { type: "checkbox", id, checked: on > 0, ariaLabel: name });
    input.indeterminate = on > 0 && on < members.length;
    input.onchange = () => {
      for (const member of members) without[input.checked ? "delete" : "add"](member.name);
      this.panel.render();
      hooks.switched();
    };
    return input;
  }
}
