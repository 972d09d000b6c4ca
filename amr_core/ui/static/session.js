// One visitor's work: the open recording and archive, kept in step with the server.

import { borrow, job, tend, upload } from "./api.js";
import { MomentList } from "./list.js";
import { Panel } from "./panel.js";
import { Player } from "./player.js";
import { busy, notify, report, showingErrors } from "./status.js";
import { $, clock, count, given } from "./util.js";

export class Session {
  constructor() {
    this.source = null; // { token, name, stop }; replaced whole, so late answers can tell
    this.archive = null; // { token, text, moments, selected }
    this.play = showingErrors((stretch) => this.player.play(stretch));
    this.panel = new Panel({
      play: this.play,
      switched: () => this.refresh(),
      filtered: () => this.renderArchive(),
      spectrogram: showingErrors((view) => job("spectrogram", { settings: this.settings(), ...view })),
    });
    this.player = new Player((time, state) => {
      $("play").dataset.state = state;
      $("play").ariaLabel = state === "stopped" ? "Play" : "Pause";
      $("clock").value = clock(time);
      this.panel.timeline.movePlayhead(time, state === "playing");
    });
    this.hits = new MomentList($("hits"), showingErrors((hit) => this.visit(hit)));
  }

  get encoder() {
    return given.encoders[$("encoder").selectedIndex];
  }

  settings(owner = this.source) {
    return {
      token: owner.token,
      encoder: this.encoder.name,
      without: [...this.panel.without],
      iou: $("iou").valueAsNumber,
      method: $("fusion").elements.method.value,
    };
  }

  closeRecording() {
    this.source?.stop.abort();
    tend(this.source?.token, "DELETE");
    this.source = null;
    this.player.stop();
    this.panel.clear();
    busy();
  }

  close() {
    this.closeRecording();
    tend(this.archive?.token, "DELETE");
    this.archive = null;
    this.panel.stepped = this.panel.list;
    this.renderArchive();
    this.title();
    notify();
  }

  /** With no name, the page is back at its start. */
  title(name, facts = "") {
    $("welcome").hidden = Boolean(name);
    $("workspace").hidden = !name;
    $("title").textContent = $("title").title = name ?? "";
    $("facts").textContent = facts;
  }

  async openFile(file) {
    if (file.size > given.bytes) {
      return notify(`${file.name} is larger than the limit of ${given.bytes / 2 ** 20} MB.`);
    }
    this.close();
    await this.open(file.name, (signal) => upload(file, (share) => busy("Uploading", share), signal));
  }

  /** `getToken` brings the recording to the server. Queries may be put while that goes on. */
  async open(name, getToken, texts = []) {
    this.closeRecording();
    const source = (this.source = { name, stop: new AbortController() });
    for (const text of texts) this.panel.add(text);
    if (!this.archive) this.title(name);
    busy("Opening");
    try {
      source.token = await getToken(source.stop.signal);
      if (source !== this.source) return tend(source.token, "DELETE");
      const watch = (message) => source === this.source && report("Encoding", message);
      const recording = await job("encode", { settings: this.settings() }, watch);
      if (source !== this.source) return;
      busy();
      this.show(recording);
      this.refresh();
    } catch (error) {
      if (source !== this.source) return;
      if (this.archive) this.closeRecording();
      else this.close();
      notify(error.message);
    }
  }

  show(recording) {
    const { name, duration, rate, damaged } = recording;
    if (this.archive) this.title(given.archive, name);
    else this.title(name, `${clock(duration)} · ${rate / 1000} kHz`);
    if (damaged) notify(`${name} is damaged or cut short; what can be read is searched.`);
    $("duration").textContent = clock(duration);
    this.panel.open(recording);
    this.player.load(this.source.token, duration);
  }

  /** The same recording and queries, heard by the encoder now chosen. */
  async changeEncoder() {
    const { source, archive } = this;
    if (archive?.text) return this.searchArchive(archive.text);
    if (!source?.token) return;
    const { token } = source;
    source.token = null; // it passes to the new source and must outlive this one
    await this.open(source.name, () => token, this.panel.searches.map((search) => search.text));
  }

  async search(text) {
    const { panel } = this;
    notify();
    if (this.archive) return this.searchArchive(text);
    const known = panel.searches.find((search) => search.text === text);
    if (!known && panel.searches.length === given.queries) panel.remove(panel.searches[0]);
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
    $("editor").ariaBusy = true;
    while (source === this.source) {
      const settings = this.settings();
      const stamp = JSON.stringify(settings);
      const search = [panel.focus, ...panel.searches].find((one) => one && one.stamp !== stamp);
      if (!search) break;
      search.stamp = stamp;
      try {
        const answer = await job("answer", { settings, text: search.text, proposals: !search.members });
        if (source === this.source) panel.answer(search, answer);
      } catch (error) {
        if (source !== this.source) break;
        if (!search.moments) panel.remove(search);
        notify(error.message);
      }
    }
    source.refreshing = $("editor").ariaBusy = false;
  }

  async openArchive() {
    this.close();
    this.archive = { token: await borrow("archive") };
    this.title(given.archive, "all recordings");
  }

  async searchArchive(text) {
    this.closeRecording();
    const archive = (this.archive = { token: this.archive.token, text });
    this.renderArchive();
    busy("Searching the archive");
    try {
      const watch = (message) => archive === this.archive && report("Searching the archive", message);
      const ranking = await job("rank", { settings: this.settings(archive), text }, watch);
      if (archive !== this.archive) return;
      Object.assign(archive, ranking);
      this.title(given.archive, count(archive.files, "recording"));
      this.panel.stepped = this.hits;
      this.renderArchive();
    } finally {
      if (archive === this.archive) busy();
    }
  }

  renderArchive() {
    const { moments, selected } = this.archive ?? {};
    $("archive").hidden = !moments;
    if (!moments) return;
    this.hits.render(moments, this.panel.threshold, this.encoder.members, selected);
    $("hits-found").textContent = `${count(this.hits.matches.length, "moment")} in the archive`;
  }

  /** Play a moment of the archive, and put its recording on the timeline. */
  async visit(hit) {
    const { archive, panel } = this;
    archive.selected = hit;
    panel.stepped = this.hits;
    this.renderArchive();
    if (this.source?.name !== hit.file || !panel.recording) {
      await this.open(hit.file, () => borrow("archive", hit.file), [archive.text]);
    }
    if (archive.selected !== hit || !panel.recording) return;
    for (const search of panel.searches) search.sought = hit;
    panel.select(panel.focus, hit);
    panel.timeline.reveal(hit);
    await this.play(hit);
  }

  async export(kind, owner) {
    const settings = { ...this.settings(owner), threshold: this.panel.threshold };
    const texts = owner.text ? [owner.text] : this.panel.answered.map((search) => search.text);
    busy("Exporting");
    const download = await job("export", { settings, texts, kind }).finally(() => busy());
    const href = `sources/${owner.token}/exports/${kind}`;
    Object.assign(document.createElement("a"), { href, download }).click();
  }
}
