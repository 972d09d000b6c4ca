// Plays what the state's cue asks for, and wires the transport.

import { choose, selectedPlace, selectStretch, visibleSeconds } from "./actions.js";
import { $ } from "./dom.js";
import { Player } from "./player.js";
import { scopes, selectedHere, selectedRow, valueOf, visibleSpan } from "./reading.js";
import { call } from "./server.js";
import { notify, state, update, watch } from "./store.js";
import { checkUploads } from "./sync.js";
import { movePlayhead } from "./timeline.js";
import { formatTime } from "./util.js";

export const player = new Player(
  (time, mode) => {
    $("play").dataset.state = mode;
    $("play").ariaLabel = mode === "stopped" ? "Play" : "Pause";
    $("clock").textContent = formatTime(time);
    movePlayhead(time, mode === "playing");
  },
  async (start, seconds) => {
    const work = { ...state.work, queries: [], truth: null, partial: valueOf("overview")?.partial };
    const text = atob(await call("sound", { work, file: state.file, start, seconds }));
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    return bytes.buffer;
  },
);

/** Play the selected stretch or moment. */
export function replay() {
  const row = selectedRow();
  if (state.stretch) update({ cue: { ...state.stretch, file: state.file } });
  else if (row) choose(row);
}

/** At an edge of the selection, Play plays that; elsewhere it goes on from the playhead. */
export function togglePlay() {
  const [place, { time }] = [selectedPlace(), player];
  if (player.run) player.stop();
  else if (place && (!state.file || time === place.start || time === Math.min(place.end, player.duration))) replay();
  else update({ cue: { file: state.file, start: time < player.duration ? time : 0, end: Infinity } });
}

/** For the keyboard and for touch, which cannot drag one out. */
export function selectAtPlayhead() {
  const [{ start, end }, length] = [visibleSpan(), visibleSeconds() / 8];
  const from =
    player.time >= start && player.time < end ? Math.min(player.time, end - length) : (start + end - length) / 2;
  selectStretch({ start: from, end: from + length });
}

export function setUpPlayback() {
  /** @type {State["cue"]} */
  let played = null;
  const token = () => state.work?.sources[0].token;
  watch(
    () => [scopes().file, token()],
    () => player.reset(),
  );
  watch(
    () => [selectedHere()?.id, state.stretch?.start],
    () => {
      const place = state.stretch ?? selectedHere();
      if (place && !player.run && !state.selected) player.seek(place.start);
      else if (state.stretch && !player.run) player.seek(state.stretch.start);
    },
  );
  watch(
    () => [state.cue, valueOf("overview")],
    () => {
      const { cue } = state;
      player.duration = valueOf("overview")?.duration ?? 0;
      if (!cue || cue === played || cue.file !== state.file || !player.duration) return;
      played = cue;
      player.play(cue).catch(async (error) => {
        const { work } = state;
        await checkUploads().catch(() => {});
        if (!state.offline && state.work === work) notify(error); // or else a notice has the cause
      });
    },
  );
  $("play").onclick = togglePlay;
  $("select").onclick = selectAtPlayhead;
  $("play-stretch").onclick = replay;
}
