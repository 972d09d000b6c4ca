// Files from the visitor: by the file dialogue, a drop, or the microphone.

import { $, formatTime } from "./util.js";

/** @param {(file: File) => void} onFile @param {(text: string) => void} onError */
export function listenForFiles(onFile, onError) {
  for (const id of ["choose", "choose-another"]) $(id).onclick = () => $("file").click();
  $("file").onchange = () => {
    if ($("file").files.length) onFile($("file").files[0]);
    $("file").value = "";
  };

  /** @param {boolean} on */
  const hover = (on) => document.body.classList.toggle("dropping", on);
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    hover(true);
  });
  addEventListener("dragleave", (event) => event.relatedTarget || hover(false));
  addEventListener("drop", (event) => {
    hover(false);
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    onFile(event.dataTransfer.files[0]);
  });

  /** @type {MediaRecorder} */
  let recorder = null;
  $("record").onclick = async () => {
    if (recorder) return recorder.stop();
    try {
      // The filters that suit a call would remove the very sounds that are to be found.
      const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
      recorder = new MediaRecorder(await navigator.mediaDevices.getUserMedia({ audio }));
    } catch {
      return onError("The microphone cannot be used; it needs your permission, and HTTPS or localhost.");
    }
    /** @type {Blob[]} */
    const parts = [];
    const began = performance.now();
    /** @param {string} text */
    const label = (text) => ($("record").lastElementChild.textContent = text);
    recorder.ondataavailable = ({ data }) => {
      parts.push(data);
      label(`Stop ${formatTime((performance.now() - began) / 1000, 0)}`);
    };
    recorder.onstop = () => {
      for (const track of recorder.stream.getTracks()) track.stop();
      recorder = null;
      label("Record");
      $("record").ariaPressed = "false";
      onFile(new File(parts, "microphone"));
    };
    recorder.start(500);
    label("Stop 0:00");
    $("record").ariaPressed = "true";
  };
}
