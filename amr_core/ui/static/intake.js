// The ways in for a visitor's own sound: the file dialogue, a drop, and the microphone.

import { $, clock } from "./util.js";

export function listenForFiles(take, complain) {
  for (const id of ["choose", "choose-another"]) $(id).onclick = () => $("file").click();
  $("file").onchange = ({ target }) => {
    if (target.files.length) take(target.files[0]);
    target.value = "";
  };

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
    take(event.dataTransfer.files[0]);
  });

  let recorder = null;
  $("record").onclick = async () => {
    if (recorder) return recorder.stop();
    try {
      // The filters that suit a call would remove the very sounds that are to be found.
      const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
      recorder = new MediaRecorder(await navigator.mediaDevices.getUserMedia({ audio }));
    } catch {
      return complain("The microphone cannot be used; it needs your permission, and HTTPS or localhost.");
    }
    const [parts, began] = [[], performance.now()];
    const label = (text) => ($("record").lastElementChild.textContent = text);
    recorder.ondataavailable = ({ data }) => {
      parts.push(data);
      label(`Stop ${clock((performance.now() - began) / 1000, 0)}`);
    };
    recorder.onstop = () => {
      for (const track of recorder.stream.getTracks()) track.stop();
      recorder = null;
      label("Record");
      $("record").ariaPressed = false;
      take(new File(parts, "microphone"));
    };
    recorder.start(500);
    label("Stop 0:00");
    $("record").ariaPressed = true;
  };
}
