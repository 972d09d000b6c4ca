// One visitor's work: the open recording and archive, kept in step with the server.

import { closeSource, job, openHosted, sound, upload } from "./api.js";
import { MomentList } from "./list.js";
import { Panel } from "./panel.js";
import { Player } from "./player.js";
import { ALL_AUDIO, offerTracks } from "./selection.js";
import { busy, notify, report, showingErrors } from "./status.js";
import { $, count, element, formatTime, pageData } from "./util.js";

/** @typedef {{token?: string, selection: AudioSelection}} Source */

export class Session {
  /**
   * The open recording. It is replaced whole, so that a late answer can tell that it is late.
   * @type {Source & {name: string, stop: AbortController, refreshing?: boolean}}
   */
  source = null;
  /** @type {Source & {text?: string, threshold?: number, moments?: ListedMoment[], selected?: ListedMoment}} */
  archive = null;
  play = showingErrors((/** @type {Span} */ span) => this.player.play(span));

  constructor() {
    this.panel = new Panel({
      play: this.play,
      membersChanged: () => this.refresh(),
      thresholdChanged: () => this.renderArchive(),
      spectrogram: showingErrors((view) => job("spectrogram", { options: this.options(), ...view })),
    });
    this.player = new Player((time, state) => {
      $("play").dataset.state = state;
      $("play").ariaLabel = state === "stopped" ? "Play" : "Pause";
      $("clock").value = formatTime(time);
      this.panel.timeline.movePlayhead(time, state === "playing");
    });
    this.hits = new MomentList($("hits"), showingErrors((hit) => this.openHit(hit)));
  }

  get encoder() {
    return pageData.encoders[$("encoder").selectedIndex];
  }

  /** @param {Source} source */
  options(source = this.source) {
    return {
      token: source.token,
      ...source.selection,
      encoder: this.encoder.name,
      without: [...this.panel.without],
      iou: $("iou").valueAsNumber,
      method: new FormData($("fusion")).get("method"),
    };
  }

  closeRecording() {
    this.source?.stop.abort();
    closeSource(this.source?.token);
    this.source = null;
    this.player.stop();
    this.panel.clear();
    busy();
  }

  close() {
    this.closeRecording();
    closeSource(this.archive?.token);
    this.archive = null;
    this.panel.activeList = this.panel.list;
    this.renderArchive();
    this.title();
    notify();
  }

  /** With no name, the page is back at its start. @param {string} [name] */
  title(name, facts = "") {
    $("welcome").hidden = Boolean(name);
    $("workspace").hidden = !name;
    $("title").textContent = $("title").title = name ?? "";
    $("facts").textContent = facts;
  }

  /** @param {File} file */
  async openFile(file) {
    if (file.size > pageData.bytes) {
      return notify(`${file.name} is larger than the limit of ${pageData.bytes / 2 ** 20} MB.`);
    }
    this.close();
    await this.open(file.name, (signal) => upload(file, (share) => busy("Uploading", share), signal));
  }

  /**
   * `getToken` brings the recording to the server. Queries may be put while that goes on.
   * @param {string} name
   * @param {(signal: AbortSignal) => Promise<string>} getToken
   * @param {string[]} texts
   */
  async open(name, getToken, texts = [], selection = ALL_AUDIO) {
    this.closeRecording();
    this.source = { name, selection, stop: new AbortController() };
    const { source } = this;
    for (const text of texts) this.panel.add(text);
    if (!this.archive) this.title(name);
    busy("Opening");
    try {
      source.token = await getToken(source.stop.signal);
      if (source !== this.source) return closeSource(source.token);
      const recording = await job("encode", { options: this.options() }, (message) => {
        if (source === this.source) report("Encoding", message);
      });
      if (source !== this.source) return;
      busy();
      this.show(recording);
      this.refresh();
    } catch (error) {
      if (source !== this.source) return;
      // A track that cannot be read must not cost the visitor the upload and the queries.
      if (selection !== ALL_AUDIO) await this.reopen(ALL_AUDIO);
      else if (this.archive) this.closeRecording();
      else this.close();
      notify(error.message);
    }
  }

  /** @param {Overview} recording */
  show(recording) {
    const { name, duration, rate, tracks, notices } = recording;
    const { token, selection } = this.source;
    if (this.archive) this.title(pageData.archive, name);
    else this.title(name, `${formatTime(duration)} · ${rate / 1000} kHz`);
    if (notices.length) notify(`${name}: ${notices.join(" ")}`);
    $("duration").textContent = formatTime(duration);
    offerTracks(tracks, selection);
    this.panel.open(recording);
    this.player.load((start, seconds) => sound(token, selection, start, seconds), duration);
  }

  async changeEncoder() {
    if (this.archive?.text) await this.searchArchive(this.archive.text);
    else if (this.source?.token) await this.reopen(this.source.selection);
  }

  /** Encode the same file again and repeat its queries. @param {AudioSelection} selection */
  async reopen(selection) {
    const { source, panel } = this;
    const { token, name } = source;
    source.token = null; // it passes to the new source and must outlive this one
    await this.open(name, async () => token, panel.searches.map((search) => search.text), selection);
  }

  /** @param {string} text */
  async search(text) {
    const { panel } = this;
    notify();
    if (this.archive) return this.searchArchive(text);
    const known = panel.searches.find((search) => search.text === text);
    if (!known && panel.searches.length === pageData.queries) panel.remove(panel.searches[0]);
    if (!known) panel.add(text);
    else if (known.moments) panel.select(known);
    await this.refresh();
  }

  /** Answer each query that is new or was fused otherwise, one call at a time: a dragged slider
   * then costs the server only the positions that it has time for. */
  async refresh() {
    const { panel, source } = this;
    if (!panel.recording || source.refreshing) return;
    source.refreshing = true;
    $("editor").ariaBusy = "true";
    while (source === this.source) {
      const options = this.options();
      const stamp = JSON.stringify(options);
      const search = [panel.focus, ...panel.searches].find((one) => one && one.stamp !== stamp);
      if (!search) break;
      search.stamp = stamp;
      try {
        const answer = await job("answer", { options, text: search.text, proposals: !search.members });
        if (source === this.source) panel.answer(search, answer);
      } catch (error) {
        if (source !== this.source) break;
        if (!search.moments) panel.remove(search);
        notify(error.message);
      }
    }
    source.refreshing = false;
    $("editor").ariaBusy = "false";
  }

  async openArchive() {
    this.close();
    this.archive = { token: await openHosted("archive"), selection: ALL_AUDIO };
    this.title(pageData.archive, "all recordings");
  }

  /** @param {string} text */
  async searchArchive(text) {
    this.closeRecording();
    this.archive = { token: this.archive.token, selection: ALL_AUDIO, text };
    const { archive } = this;
    this.renderArchive();
    busy("Searching the archive");
    try {
      const options = { ...this.options(archive), threshold: this.panel.threshold };
      /** @type {Ranking} */
      const ranking = await job("rank", { options, text }, (message) => {
        if (archive === this.archive) report("Searching the archive", message);
      });
      if (archive !== this.archive) return;
      archive.threshold = ranking.threshold;
      this.panel.showNotes(ranking.notes);
      archive.moments = ranking.moments.map(([index, start, end, score, voteCount]) => {
        const { name, startTime } = ranking.files[index];
        return { file: name, startTime, start, end, score, voteCount };
      });
      this.title(pageData.archive, count(ranking.files.length, "recording"));
      $("coverage").firstElementChild.textContent = ranking.coverage;
      $("coverage").lastElementChild.replaceChildren(...ranking.notices.map((line) => element("li", {}, line)));
      this.panel.activeList = this.hits;
      this.renderArchive();
    } finally {
      if (archive === this.archive) busy();
    }
  }

  /** An archive is searched only for what can reach the threshold, so a lower one is a new search. */
  async widenArchiveSearch() {
    if (this.panel.threshold < this.archive?.threshold) await this.searchArchive(this.archive.text);
  }

  renderArchive() {
    const { moments, selected } = this.archive ?? {};
    $("archive").hidden = !moments;
    if (!moments) return;
    this.hits.render(moments, this.panel.threshold, this.encoder.members, selected);
    $("hits-found").textContent = `${count(this.hits.matches.length, "moment")} in the archive`;
  }

  /**
   * Play a moment of the archive, and put its recording on the timeline.
   * @param {ListedMoment} hit
   */
  async openHit(hit) {
    const { archive, panel } = this;
    archive.selected = hit;
    panel.activeList = this.hits;
    this.renderArchive();
    if (this.source?.name !== hit.file || !panel.recording) {
      await this.open(hit.file, () => openHosted("archive", hit.file), [archive.text]);
    }
    if (archive.selected !== hit || !panel.recording) return;
    for (const search of panel.searches) search.target = hit;
    panel.select(panel.focus, hit);
    panel.timeline.reveal(hit);
    await this.play(hit);
  }

  /** @param {string} kind @param {boolean} ofArchive */
  async export(kind, ofArchive) {
    const source = ofArchive ? this.archive : this.source;
    const options = { ...this.options(source), threshold: this.panel.threshold };
    const texts = ofArchive ? [this.archive.text] : this.panel.answered.map((search) => search.text);
    busy("Exporting");
    const download = await job("export", { options, texts, kind }).finally(() => busy());
    const href = `sources/${source.token}/exports/${kind}`;
    Object.assign(document.createElement("a"), { href, download }).click();
  }
}
