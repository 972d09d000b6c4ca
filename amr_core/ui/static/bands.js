// The timeline's bands: where each lies, and its header. On a phone a header stands above its band.

import { changeWork, search } from "./actions.js";
import { box, button, element } from "./dom.js";
import { answeredQueries, colourOf, focus, hasEdits, isArchive, selectedVotes, valueOf } from "./reading.js";
import { state, update } from "./store.js";

export const RULER = 24; // pixels
const FOLDED_LANE = 3;
const MOST_UNFOLDED = 24; // members
const MOST_OTHER_LABELS = 8;

/** @import { Child } from "./dom.js" */

/** The frequencies beside a spectrogram. */
export function frequencyTicks(ticks = state.host.ticks) {
  return box(
    "ticks",
    ...ticks.map(([hertz, height]) => {
      const tick = box("", hertz < 1000 ? `${hertz} Hz` : `${hertz / 1000} kHz`);
      tick.style.bottom = `${100 * height}%`;
      return tick;
    }),
  );
}

/** @param {string} id @param {string} name @param {Member[]} members */
function toggle(id, name, members) {
  if (!state.host.served || isArchive()) return null;
  const without = state.work?.without ?? [];
  const names = members.map((member) => member.name);
  const on = names.filter((each) => !without.includes(each)).length;
  const others = without.filter((each) => !names.includes(each));
  const onchange = () => changeWork({ without: on ? [...others, ...names] : others });
  const indeterminate = on > 0 && on < names.length;
  return element("input", { type: "checkbox", id, checked: on > 0, indeterminate, ariaLabel: name, onchange });
}

export class Layout {
  /** @type {Band[]} */
  bands = [];
  /** @type {HTMLElement[]} */
  headers = [];
  height = 0;

  constructor() {
    const answered = answeredQueries();
    this.add({ kind: "waveform" }, answered.length ? 64 : 140, box("name", "Waveform"));
    if (state.spectrogram) this.add({ kind: "spectrogram" }, 128, box("name", "Spectrogram")).append(frequencyTicks());
    if (answered.length) this.add({ kind: "curves" }, 76, box("name", "Saliency"), box("scale", "0 to 1"));
    for (const query of answered) this.addQuery(query);
    this.addOtherLabels(answered);
    const query = focus();
    const { families = {}, members = [] } = (query && valueOf("members", query)) ?? {};
    for (const [family, about] of Object.entries(families)) {
      const isUnfolded = state.unfolded[family] ?? (members.length <= MOST_UNFOLDED && !state.narrow);
      this.addFamily(
        family,
        about,
        members.filter((member) => member.family === family),
        isUnfolded,
      );
    }
  }

  /** @param {Omit<Band, "top" | "height">} band @param {number} height @param {Child[]} content */
  add(band, height, ...content) {
    const above = !state.narrow ? 0 : ["family", "member"].includes(band.kind) ? 32 : 22;
    const row = element("div", { className: `band ${band.kind}` }, box("header", ...content));
    row.style.height = `${above + height}px`;
    row.style.setProperty("--above", `${above}px`);
    if (band.query) row.style.setProperty("--query", `var(${colourOf(band.query)})`);
    this.bands.push({ ...band, top: this.height + above, height });
    this.headers.push(row);
    this.height += above + height;
    return row;
  }

  /** @param {Query} query */
  addQuery(query) {
    this.add({ kind: "consensus", query }, 30, box("dot"), box("name", query.name)).title = query.name;
    const label = valueOf("ranking", query)?.truth?.label;
    if (label) this.add({ kind: "truth", query }, 24, box("scale", "Truth"), box("name", label));
    if (hasEdits() && state.host.served) this.add({ kind: "edited", query }, 20, box("scale", "As exported"));
  }

  /** Those that no query goes with. @param {Query[]} answered */
  addOtherLabels(answered) {
    const used = answered.map((query) => valueOf("ranking", query)?.truth?.label);
    const labels = state.work?.truth?.labels.filter(
      ({ text, file }) => text && file === state.file && !used.includes(text),
    );
    for (const label of [...new Set(labels?.map(({ text }) => text))].slice(0, MOST_OTHER_LABELS)) {
      const name = state.host.served ? button("name link", () => search(label), label) : box("name", label);
      this.add({ kind: "label", label }, 22, box("scale", "Truth"), name).title = label;
    }
  }

  /** @param {string} family @param {string} about @param {Member[]} members @param {boolean} isUnfolded */
  addFamily(family, about, members, isUnfolded) {
    const fold = button("fold", () => update({ unfolded: { ...state.unfolded, [family]: !isUnfolded } }));
    fold.append(box("name", family), box("scale", String(members.length)));
    Object.assign(fold, { id: `fold-${family}`, title: `${about}.`, ariaExpanded: String(isUnfolded) });
    const height = isUnfolded
      ? state.narrow
        ? 32
        : 24
      : Math.max(state.narrow ? 0 : 26, members.length * FOLDED_LANE + 6);
    const row = this.add({ kind: "family" }, height, toggle(`family-${family}`, family, members), fold);
    if (!isUnfolded) {
      const [top, share] = [this.height - height + 3, (height - 6) / members.length];
      this.bands.push(
        ...members.map((member, at) => ({ kind: "member", member, top: top + at * share, height: share })),
      );
      return;
    }
    row.append(box("about", about));
    const [votes, ious] = [selectedVotes(), valueOf("ious", focus())];
    const hasTruth = valueOf("ranking", focus())?.truth;
    for (const member of members) {
      const { name } = member;
      const short = name.replace(`${family}-`, ""); // its family stands above it
      const label = element("label", { title: name }, toggle(`member-${name}`, name, [member]), box("name", short));
      const iou = hasTruth && ious?.[name] !== undefined && box("iou", `IoU ${ious[name].toFixed(2)}`);
      const lane = this.add({ kind: "member", member }, state.curves ? 34 : 16, label, iou);
      lane.classList.toggle("abstains", votes.size > 0 && !votes.has(name));
    }
  }
}
