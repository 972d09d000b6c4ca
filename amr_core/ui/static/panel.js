// The results of one recording: queries, list, votes and timeline. It knows of no server.

import { MomentList } from "./list.js";
import { Series } from "./series.js";
import { Timeline } from "./timeline.js";
import { $, box, closest, count, element, refill } from "./util.js";
import { renderVotes } from "./votes.js";

const COLOURS = [1, 2, 3, 4, 5, 6].map((number) => `--query-${number}`);

export class Panel {
  /** @type {Omit<Overview, "waveform"> & {waveform: Series}} */
  recording = null;
  /** @type {Search[]} */
  searches = [];
  /** The search whose list, lanes and votes are shown. @type {Search} */
  focus = null;
  /** @type {Moment} */
  selected = null;
  /** The members that are switched off. @type {Set<string>} */
  without = new Set();

  /** @param {PanelHooks} hooks */
  constructor(hooks) {
    this.hooks = hooks;
    this.timeline = new Timeline(this);
    this.list = new MomentList($("moments"), (moment) => this.choose(this.focus, moment));
    this.activeList = this.list; // the list that the arrow keys move in
    $("threshold").oninput = () => {
      this.select(this.focus, this.selected);
      hooks.thresholdChanged?.();
    };
    addEventListener("keydown", (event) => this.key(event));
  }

  get threshold() {
    return $("threshold").valueAsNumber;
  }

  get answered() {
    return this.searches.filter((search) => search.moments);
  }

  /** @param {Search} search */
  matches(search) {
    const { threshold } = this;
    return search?.moments?.filter((moment) => moment.score >= threshold) ?? [];
  }

  /** For each member that voted for the selected moment, its start and end. */
  selectedVotes() {
    return new Map(this.selected?.votes.map(([index, ...span]) => [this.focus.voters[index], span]));
  }

  /** @param {Overview} recording */
  open(recording) {
    this.recording = recording && { ...recording, waveform: new Series(recording.waveform) };
    if (recording) this.timeline.reset();
    this.render();
  }

  clear() {
    Object.assign(this, { searches: [], focus: null, selected: null });
    this.open(null);
  }

  /** A search that is yet to be answered. It takes the focus once it is. @param {string} text */
  add(text) {
    const unused = COLOURS.find((name) => !this.searches.some((other) => other.colour === name));
    const colour = unused ?? COLOURS[this.searches.length % COLOURS.length];
    this.searches.push({ text, query: text, colour });
    this.render();
    return this.searches.at(-1);
  }

  /** @param {Search} search */
  remove(search) {
    this.searches = this.searches.filter((other) => other !== search);
    if (search === this.focus) this.select(this.answered.at(-1));
    else this.render();
  }

  /** @param {Search} search @param {Answer} answer */
  answer(search, answer) {
    if (!this.searches.includes(search)) return;
    const first = !search.moments;
    Object.assign(search, answer, { curves: new Series(answer.curves) });
    for (const moment of search.moments) {
      moment.voteCount = moment.votes.length;
      moment.startTime = this.recording.startTime;
    }
    if (first) this.select(search, search.target);
    else this.select(this.focus, this.selected);
  }

  /**
   * Focus on a search, and on its match at the place of `near`, or else its best.
   * @param {Search} search @param {Span} [near]
   */
  select(search, near) {
    const matches = this.matches(search);
    this.focus = search;
    this.selected = (near && closest(matches, near)) ?? matches[0];
    this.render();
  }

  /**
   * What a click does: select, bring into view, and play.
   * @param {Search} search @param {Span} moment
   */
  choose(search, moment) {
    this.activeList = this.list;
    this.select(search, moment);
    this.timeline.reveal(moment);
    this.hooks.play?.(moment);
  }

  render() {
    const { focus, recording } = this;
    const answered = Boolean(focus);
    document.body.style.setProperty("--query", `var(${focus?.colour ?? COLOURS[0]})`);
    document.body.classList.toggle("answered", answered);
    $("threshold-value").value = this.threshold.toFixed(2);
    $("editor").hidden = !recording;
    $("results").hidden = !answered;
    refill($("queries"), this.searches.map((search) => this.chip(search)));
    this.showNotes(focus?.notes);
    if (answered) {
      $("found").textContent = count(this.matches(focus).length, "moment");
      this.list.render(focus.moments, this.threshold, focus.voters.length, this.selected);
    }
    renderVotes(this);
    if (recording) this.timeline.render();
  }

  /** How the query was read. @param {string[]} [notes] */
  showNotes(notes = []) {
    $("notes").hidden = !notes.length;
    $("notes").textContent = notes.join(" ");
  }

  /** @param {Search} search */
  chip(search) {
    const tally = search.moments ? box("scale", String(this.matches(search).length)) : box("spinner");
    const pick = element("button", { id: `chip${search.colour}`, title: search.query });
    pick.append(box("dot"), box("name", search.query), tally);
    pick.ariaPressed = String(search === this.focus);
    pick.onclick = () => search.moments && this.select(search);
    const remove = element("button", { className: "remove", ariaLabel: `Remove ${search.query}` }, "×");
    remove.onclick = () => this.remove(search);
    const chip = box("chip", pick, remove);
    chip.style.setProperty("--query", `var(${search.colour})`);
    return chip;
  }

  /** @param {KeyboardEvent} event */
  key(event) {
    const { key } = event;
    const target = /** @type {HTMLElement} */ (event.target);
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    if (target.matches("select, [type=range], [type=radio]") && key.startsWith("Arrow")) return;
    const { timeline, selected, activeList } = this;
    /** @type {Record<string, () => void>} */
    const actions = { ArrowDown: () => activeList.step(1), ArrowUp: () => activeList.step(-1) };
    if (this.recording && !target.matches("[type=search], select")) {
      Object.assign(actions, {
        j: actions.ArrowDown,
        k: actions.ArrowUp,
        r: () => selected && this.choose(this.focus, selected),
        z: () => selected && timeline.around(selected, 2 * (selected.end - selected.start)),
        ArrowLeft: () => timeline.pan(-0.2),
        ArrowRight: () => timeline.pan(0.2),
        "+": () => timeline.zoom(0.5),
        "=": () => timeline.zoom(0.5),
        "-": () => timeline.zoom(2),
        0: () => timeline.fit(),
      });
    }
    if (!actions[key] || (/Up|Down/.test(key) && !activeList.node.checkVisibility())) return;
    event.preventDefault();
    if (target.matches("[type=search]")) target.blur(); // so that the other keys work from here on
    actions[key]();
  }
}
