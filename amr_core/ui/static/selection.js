// The menu that chooses a track or a channel of the open recording.

import { $ } from "./util.js";

/** @type {AudioSelection} */
export const ALL_AUDIO = { track: null, channel: null };

/** A file of one mono track has no menu. @param {AudioTrack[]} tracks @param {AudioSelection} chosen */
export function offerTracks(tracks, chosen) {
  /** @param {string} text @param {AudioSelection} selection */
  const option = (text, selection) => new Option(text, JSON.stringify(selection));
  const several = tracks.length > 1;
  const options = [option(several ? "All tracks" : "All channels", ALL_AUDIO)];
  tracks.forEach(({ channels, title, decodable }, index) => {
    if (!decodable) return;
    const track = several ? index + 1 : null;
    if (several) options.push(option(`Track ${track}${title && `: ${title}`}`, { track, channel: null }));
    for (let channel = 1; channels > 1 && channel <= channels; channel++) {
      options.push(option(`${several ? `Track ${track}, channel` : "Channel"} ${channel}`, { track, channel }));
    }
  });
  $("audio").replaceChildren(...options);
  $("audio").value = JSON.stringify(chosen);
  $("audio").hidden = options.length === 1;
}

/** @returns {AudioSelection} */
export const chosenAudio = () => JSON.parse($("audio").value);
