"""Other wordings of a query, written by a local instruction model."""

import json
import re
from contextlib import suppress
from functools import cached_property
from typing import Any

import torch

from amr_core.core.errors import AmrError, DownloadError
from amr_core.encoders.base import Encoder
from amr_core.query.grammar import parse
from amr_core.runtime.devices import fast_dtype
from amr_core.runtime.digests import text_digest
from amr_core.runtime.files import write_text
from amr_core.runtime.settings import settings

COUNT = 3
TEMPERATURE = 0.8
SAME_MEANING = 0.8  # least cosine, in the search encoder's own text space
_ASK = "Describe the same sound in other words, in one short sentence: {}"
_EXAMPLES = {
    "A kettle whistles": "The whistling of a kettle",
    "Boots crunch on snow while a sledge slides": "A sledge is gliding as boots crunch in the snow",
    "A zip is pulled, then a bag drops": "Someone pulls a zipper and then drops a bag",
}


class Paraphraser:
    """`model` is a hub name or a folder. A query always gets the same paraphrases."""

    def __init__(self, model: str, encoder: Encoder) -> None:
        self.model, self.encoder, self.device = model, encoder, encoder.device

    def __call__(self, query: str) -> list[str]:
        key = text_digest(self.model, _ASK, _EXAMPLES, query)
        stored = settings().cache_dir / "paraphrases" / f"{key[:40]}.json"
        try:
            written = json.loads(stored.read_bytes())
        except (OSError, ValueError):
            written = self._write(query, seed=int(key[:8], 16))
            with suppress(OSError):
                write_text(stored, json.dumps(written))
        return faithful(query, written, self.encoder)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        try:
            tokenizer = AutoTokenizer.from_pretrained(self.model)
            model = AutoModelForCausalLM.from_pretrained(self.model, dtype=fast_dtype(self.device))
        except (OSError, ValueError) as error:
            raise DownloadError(f"{self.model} could not be loaded as a language model.") from error
        if not tokenizer.chat_template:
            raise AmrError(f"{self.model} is not an instruction model: it has no chat template.")
        return tokenizer, torch.nn.Module.to(model, self.device)

    def _write(self, query: str, seed: int) -> list[str]:
        tokenizer, model = self._loaded
        chat = []
        for text, answer in _EXAMPLES.items():
            chat += [("user", _ASK.format(text)), ("assistant", answer)]
        chat.append(("user", _ASK.format(query)))
        prompt = tokenizer.apply_chat_template(
            [{"role": role, "content": content} for role, content in chat],
            add_generation_prompt=True,
            return_tensors="pt",
        ).to(self.device)
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            written = model.generate(
                **prompt,
                do_sample=True,
                temperature=TEMPERATURE,
                num_return_sequences=COUNT,
                max_new_tokens=8 + 2 * len(tokenizer.tokenize(query)),
                pad_token_id=tokenizer.eos_token_id,
            )
        answers = tokenizer.batch_decode(written[:, prompt.input_ids.shape[1] :], True)
        return [re.split(r"[.\n]", answer.strip(' "\n'))[0] for answer in answers]


@torch.inference_mode()
def faithful(query: str, paraphrases: list[str], encoder: Encoder) -> list[str]:
    """Those that name the same sounds in the same relation, each once."""
    original = parse(query)
    seen, kept = {query.lower().rstrip(".")}, []
    for text in paraphrases:
        with suppress(AmrError):  # blank, or far too long
            other = parse(text)
            shapes = [(list(map(len, q.steps)), len(q.excluded)) for q in (original, other)]
            if text.lower() in seen or shapes[0] != shapes[1]:
                continue
            seen.add(text.lower())
            ours, theirs = encoder.embed_text([*original.texts, *other.texts]).vectors.chunk(2)
            # Each clause needs its like in the same step; within a step, order is free.
            roles = torch.tensor(original.roles)
            likeness = (ours @ theirs.T).masked_fill(roles[:, None] != roles, -1)
            if likeness.amax(1).min() >= SAME_MEANING:
                kept.append(text)
    return kept
