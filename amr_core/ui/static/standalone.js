// The stand-alone page: the panel, filled from the data in the file.

import { Panel } from "./panel.js";
import { $, formatTime, pageData } from "./util.js";

const { recording, encoder } = pageData;
document.title = $("title").textContent = recording.name;
const facts = [formatTime(recording.duration), recording.selection, `encoder: ${encoder}`];
$("facts").textContent = [...facts.filter(Boolean), ...recording.notices].join(" · ");
$("threshold").valueAsNumber = pageData.threshold;

const panel = new Panel({ spectrogram: () => pageData.spectrogram });
panel.open(recording);
for (const answer of pageData.answers) panel.answer(panel.add(answer.query), answer);
panel.select(panel.searches[0]);
