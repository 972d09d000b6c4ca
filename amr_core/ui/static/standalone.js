// The stand-alone page: the panel, filled from the data in the file.

import { Panel } from "./panel.js";
import { $, clock, given } from "./util.js";

const { recording, encoder } = given;
document.title = $("title").textContent = recording.name;
$("facts").textContent = `${clock(recording.duration)} · encoder: ${encoder}`;
$("threshold").value = given.threshold;

const panel = new Panel({ spectrogram: () => given.spectrogram });
panel.open(recording);
for (const answer of given.answers) panel.answer(panel.add(answer.query), answer);
panel.select(panel.searches[0]);
