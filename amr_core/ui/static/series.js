// Values over time, a byte each, as views.py packs them.

class Series {
  /** @param {PackedSeries} packed */
  constructor({ start, rate, rows, bytes }) {
    const text = atob(bytes);
    this.levels = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) this.levels[at] = text.charCodeAt(at);
    this.start = start;
    this.rate = rate;
    this.rows = rows;
    this.steps = text.length / rows;
  }

  /**
   * One row between two times, from 0 to 1, in about `most` points: each the highest near it.
   * @param {number} row @param {Span} view @param {number} most
   */
  points(row, { start, end }, most) {
    const size = Math.max(1, Math.ceil(((end - start) * this.rate) / most));
    // Buckets lie on a fixed grid, so that the picture does not shimmer as it pans.
    const first = Math.max(0, Math.floor(((start - this.start) * this.rate) / size) - 1) * size;
    const stop = Math.min(this.steps, (end - this.start) * this.rate + size);
    const times = [];
    const values = [];
    for (let step = first; step < stop; step += size) {
      let highest = 0;
      for (let at = step; at < Math.min(step + size, this.steps); at++) {
        highest = Math.max(highest, this.levels[at * this.rows + row]);
      }
      times.push(this.start + (step + size / 2) / this.rate);
      values.push(highest / 255);
    }
    return { times, values, spacing: size / this.rate };
  }
}

/** @type {WeakMap<PackedSeries, Series>} */
const unpacked = new WeakMap();

/** @param {PackedSeries} packed */
export function seriesOf(packed) {
  const series = unpacked.get(packed) ?? new Series(packed);
  unpacked.set(packed, series);
  return series;
}
