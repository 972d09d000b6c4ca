// Plays a recording from short pieces that the server cuts. So any format plays, a span starts
// and stops on its sample, and the browser never holds more than a few pieces.

const PIECE = 15; // seconds
const MARGIN = 0.1; // seconds around a piece, which resampling distorts
const PIECES_KEPT = 8;

/**
 * A piece that has been scheduled: at the context's time `when`, it plays `from` to `to`.
 * @typedef {{node: AudioBufferSourceNode, when: number, from: number, to: number, ended: Promise<unknown>}} Scheduled
 */

export class Player {
  time = 0;
  duration = 0;
  /** What is playing; null when stopped. @type {Scheduled[] | null} */
  run = null;
  /** @type {Map<number, Promise<{buffer: AudioBuffer, start: number}>>} */
  pieces = new Map();
  /** @type {AudioContext | undefined} */
  context;

  /**
   * `moved(time, state)` is called every frame while "loading" or "playing", then "stopped".
   * `fetchPiece(start, seconds)` resolves to a sound file.
   * @param {(time: number, state: string) => void} moved
   * @param {(start: number, seconds: number) => Promise<ArrayBuffer>} fetchPiece
   */
  constructor(moved, fetchPiece) {
    this.moved = moved;
    this.fetchPiece = fetchPiece;
  }

  /** Forget the recording, for another. */
  reset() {
    this.pieces = new Map();
    this.seek(0);
  }

  /** @param {number} time */
  seek(time) {
    this.stop();
    this.moved((this.time = time), "stopped");
  }

  /** @param {number} index @param {AudioContext} context */
  piece(index, context) {
    const { pieces } = this;
    let loading = pieces.get(index);
    if (!loading) {
      const start = Math.max(0, index * PIECE - MARGIN);
      loading = this.fetchPiece(start, PIECE + 2 * MARGIN)
        .then((flac) => context.decodeAudioData(flac))
        .then((buffer) => ({ buffer, start }));
      loading.catch(() => pieces.delete(index));
      pieces.set(index, loading);
      if (pieces.size > PIECES_KEPT) pieces.delete([...pieces.keys()][0]);
    }
    return loading;
  }

  /** @param {Span} span */
  async play({ start, end }) {
    this.stop();
    const context = (this.context ??= new AudioContext());
    context.resume();
    /** @type {Scheduled[]} */
    const run = (this.run = []);
    const last = Math.min(end, this.duration);
    this.time = start;
    this.follow(run);
    try {
      for (let from = start, when = 0; from < last;) {
        const index = Math.floor(from / PIECE);
        const piece = await this.piece(index, context);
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

  /** @param {Scheduled[]} run */
  follow(run) {
    if (run !== this.run) return;
    const now = this.context?.currentTime ?? 0;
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
