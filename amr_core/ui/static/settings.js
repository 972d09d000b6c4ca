// The encoder, the track or channel, and the fusion.

import { changeWork } from "./actions.js";
import { $, refill } from "./dom.js";
import { encoder, isArchive, valueOf } from "./reading.js";
import { state, watch } from "./store.js";

/** A file of one mono track has no menu. It stays while another choice is being encoded. */
function offerTracks() {
  const tracks = valueOf("overview")?.tracks;
  if (!tracks) return;
  /** @param {string} text @param {number | null} track @param {number | null} channel */
  const option = (text, track, channel) => new Option(text, JSON.stringify({ track, channel }));
  const several = tracks.length > 1;
  const options = [option(several ? "All tracks" : "All channels", null, null)];
  tracks.forEach(({ channels, title, decodable }, index) => {
    if (!decodable) return;
    const track = several ? index + 1 : null;
    if (several) options.push(option(`Track ${track}${title && `: ${title}`}`, track, null));
    for (let channel = 1; channels > 1 && channel <= channels; channel++) {
      options.push(option(`${several ? `Track ${track}, channel` : "Channel"} ${channel}`, track, channel));
    }
  });
  refill($("audio"), options);
  $("audio").hidden = options.length === 1 || isArchive();
}

function render() {
  const { work } = state;
  if (work) $("encoder").value = work.encoder;
  $("terms").textContent = state.host.encoders[$("encoder").selectedIndex]?.terms ?? "";
  if (!work) return;
  $("audio").value = JSON.stringify({ track: work.track, channel: work.channel });
  $(work.method === "nms" ? "nms" : "wbf").checked = true;
  $("iou").valueAsNumber = work.iou ?? encoder().iou;
  $("iou-value").textContent = $("iou").valueAsNumber.toFixed(2);
  $("reset").disabled = !work.without.length && work.iou === null && work.method === "wbf";
}

export function setUpSettings() {
  const usualFusion = { without: [], iou: null, method: "wbf" };
  refill(
    $("encoder"),
    state.host.encoders.map(({ name }) => new Option(name)),
  );
  $("encoder").disabled = state.host.encoders.length === 1;
  watch(
    () => [state.id],
    () => ($("audio").hidden = true),
  );
  watch(() => [valueOf("overview")], offerTracks);
  watch(() => [state.work, valueOf("overview")], render);
  $("encoder").onchange = () => {
    changeWork({ encoder: $("encoder").value, ...usualFusion });
    render();
  };
  $("audio").onchange = () => changeWork(JSON.parse($("audio").value));
  $("iou").oninput = () => changeWork({ iou: $("iou").valueAsNumber });
  $("wbf").onchange = $("nms").onchange = () => changeWork({ method: $("nms").checked ? "nms" : "wbf" });
  $("reset").onclick = () => changeWork(usualFusion);
}
