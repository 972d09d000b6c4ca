// Recording from the microphone.

import { openTake } from "./opening.js";
import { MICROPHONE } from "./storage.js";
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
  /** @type {Blob[]} */
  const parts = [];
  const [began, { stream, mimeType }] = [new Date(), recorder];
  recorder.ondataavailable = ({ data }) => {
    parts.push(data);
    update({ microphone: (Date.now() - began.getTime()) / 1000 });
  };
  recorder.onstop = () => {
    for (const track of stream.getTracks()) track.stop();
    update({ microphone: null });
    // Named as recorders do, so that its moments get their time of day.
    const local = new Date(began.getTime() - 60000 * began.getTimezoneOffset()).toISOString();
    const type = parts[0]?.type || mimeType;
    const time = local.slice(0, 19).replace(/[-:]/g, "").replace("T", "_");
    const name = `${MICROPHONE}_${time}.${/\/(\w+)/.exec(type)?.[1] ?? "webm"}`;
    openTake(new File(parts, name, { type }));
  };
  recorder.start(500);
  update({ microphone: 0 });
}
