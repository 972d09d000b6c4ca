// Plays a recording from short pieces that the server cuts. So any format plays, a stretch starts
// and stops on its sample, and the browser never holds more than a few pieces.

import { request } from "./api.js";

const PIECE = 15; // seconds
const RUN_UP = 0.1; // seconds around a piece, where resampling it leaves its marks
const PIECES_KEPT = 8;

export class Player {
  /** `moved(time, state)` is called every frame while "loading" or "playing", then "stopped". */
  constructor(moved) {
    Object.assign(this, { moved, time: 0, run: null });
  }

  load(token, duration) {
    this.stop();
    Object.assign(this, { token, duration, time: 0, pieces: new Map() });
    this.moved(0, "stopped");
  }

  piece(index) {
    const { pieces } = this;
    if (!pieces.has(index)) {
      const start = Math.max(0, index * PIECE - RUN_UP);
      const loading = request(`sources/${this.token}/sound?start=${start}&seconds=${PIECE + 2 * RUN_UP}`)
        .then((response) => response.arrayBuffer())
        .then((flac) => this.context.decodeAudioData(flac))
        .then((buffer) => ({ buffer, start }));
      loading.catch(() => pieces.delete(index));
      pieces.set(index, loading);
      if (pieces.size > PIECES_KEPT) pieces.delete(pieces.keys().next().value);
    }
    return pieces.get(index);
  }

  async play({ start, end }) {
    this.stop();
    const context = (this.context ??= new AudioContext());
    context.resume();
    const run = (this.run = []); // the parts that have been scheduled
    const last = Math.min(end, this.duration);
    this.time = start;
    this.follow(run);
    try {
      for (let from = start, when = 0; from < last; ) {
        const index = Math.floor(from / PIECE);
        const piece = await this.piece(index);
        if (run !== this.run) return;
        const to = Math.min(last, (index + 1) * PIECE);
        const node = new AudioBufferSourceNode(context, { buffer: piece.buffer });
        when = Math.max(when, context.currentTime + 0.03);
        node.connect(context.destination);
        node.start(when, from - piece.start, to - from);
        run.push({ node, when, from, to, ended: new Promise((done) => (node.onended = done)) });
        [when, from] = [when + to - from, to];
        if (run.length > 2) run.shift();
        await run.at(-2)?.ended; // one piece ahead is enough
      }
      await run.at(-1)?.ended;
      if (run === this.run) this.time = last;
    } finally {
      if (run === this.run) this.stop();
    }
  }

  follow(run) {
    if (run !== this.run) return;
    const now = this.context.currentTime;
    const part = run.findLast(({ when }) => when <= now);
    if (part) this.time = Math.min(part.from + now - part.when, part.to);
    this.moved(this.time, part ? "playing" : "loading");
    requestAnimationFrame(() => this.follow(run));
  }

  stop() {
    if (!this.run) return;
    for (const { node } of this.run) node.stop();
    this.run = null;
    this.moved(this.time, "stopped");
  }
}
