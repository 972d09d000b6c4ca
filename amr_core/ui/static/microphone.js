// Recording from the microphone. Each half second is stored at once, so a crash loses no more.

import { openTake } from "./opening.js";
import { keepPart, keptParts, MICROPHONE } from "./storage.js";
import { notify, state, update } from "./store.js";

/** @type {MediaRecorder | undefined} */
let recorder;

export async function toggleMicrophone() {
  if (state.microphone !== null) {
    if (state.microphone !== "starting" && state.microphone > 0) recorder?.stop(); // not at a double click
    return;
  }
  update({ microphone: "starting", notice: null });
  try {
    // The filters that suit a call would remove the very sounds that are to be found.
    const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
    recorder = new MediaRecorder(await navigator.mediaDevices.getUserMedia({ audio }));
  } catch {
    update({ microphone: null });
    return notify("The microphone cannot be used; it needs your permission, and HTTPS or localhost.");
  }
  record(recorder);
}

/** @param {MediaRecorder} source */
function record(source) {
  /** @type {File[]} */
  const parts = [];
  const began = new Date();
  // Named as recorders do, so that its moments get their time of day.
  const local = new Date(began.getTime() - 60000 * began.getTimezoneOffset()).toISOString();
  const stem = `${MICROPHONE}_${local.slice(0, 19).replace(/[-:]/g, "").replace("T", "_")}`;
  source.ondataavailable = ({ data }) => {
    const type = parts[0]?.type || data.type || source.mimeType;
    const part = new File([data], `${stem}.${/\/(\w+)/.exec(type)?.[1] ?? "webm"}`, { type });
    keepPart(part, parts.push(part));
    update({ microphone: (Date.now() - began.getTime()) / 1000 });
  };
  const stopped = new Promise((resolve) => (source.onstop = resolve)).then(() => {
    for (const track of source.stream.getTracks()) track.stop();
    update({ microphone: null });
    return openTake(parts);
  });
  navigator.locks.request(MICROPHONE, { mode: "shared" }, () => stopped);
  source.start(500);
  update({ microphone: 0 });
}

/** Open a take that a reload or a crash cut short. Parts are left alone while any tab records. */
export function recoverTake() {
  navigator.locks?.request(MICROPHONE, { ifAvailable: true }, async (lock) => {
    const parts = (lock && (await keptParts())) || [];
    if (!parts.length || state.work || state.microphone !== null) return;
    await openTake(parts.filter(({ name }) => name === parts[0].name));
  });
}
