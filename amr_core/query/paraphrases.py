"""Other wordings of a query, written by a local instruction model."""

import json
import re
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor

from amr_core.core.errors import AmrError, DownloadError
from amr_core.encoders.base import Encoder
from amr_core.query.grammar import parse
from amr_core.runtime.digests import text_digest
from amr_core.runtime.files import write_text
from amr_core.runtime.loading import exclusive, from_pretrained, loaded_once
from amr_core.runtime.settings import settings

COUNT = 3
TEMPERATURE = 0.8
TOP_K = 50
SAME_MEANING = 0.8  # least cosine, in the search encoder's text space
_PROMPT = "Describe the same sound in other words, in one short sentence: {}"
_EXAMPLES = {
    "A kettle whistles": "The whistling of a kettle",
    "Boots crunch on snow while a sledge slides": "A sledge is gliding as boots crunch in the snow",
    "A zip is pulled, then a bag drops": "Someone pulls a zipper and then drops a bag",
}


class Paraphraser:
    """`model` is a hub name or a folder. A query always gets the same paraphrases."""

    def __init__(self, model: str, encoder: Encoder) -> None:
        self.model, self.encoder = model, encoder

    def __call__(self, query: str) -> list[str]:
        key = text_digest(self.model, _PROMPT, _EXAMPLES, query)
        stored = settings().cache_dir / "paraphrases" / f"{key[:40]}.json"
        try:
            written = json.loads(stored.read_bytes())
        except (OSError, ValueError):
            with exclusive(self.encoder.device):
                written = self._write(query, seed=int(key[:8], 16))
            with suppress(OSError):
                write_text(stored, json.dumps(written))
        return faithful(query, written, self.encoder)

    @loaded_once
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        try:
            tokenizer = AutoTokenizer.from_pretrained(self.model)
            model = from_pretrained(AutoModelForCausalLM, self.model)
        except (OSError, RuntimeError, ValueError) as error:
            raise DownloadError(f"{self.model} could not be loaded as a language model.") from error
        if not tokenizer.chat_template:
            raise AmrError(f"{self.model} is not an instruction model: it has no chat template.")
        for parameter in model.parameters():  # buffers, such as rotary frequencies, need float32
            parameter.data = parameter.data.to(self.encoder.dtype)
        return tokenizer, model.to(self.encoder.device)

    def _write(self, query: str, seed: int) -> list[str]:
        tokenizer, model = self._loaded
        chat = []
        for text, answer in _EXAMPLES.items():
            chat += [("user", _PROMPT.format(text)), ("assistant", answer)]
        chat.append(("user", _PROMPT.format(query)))
        prompt = tokenizer.apply_chat_template(
            [[{"role": role, "content": content} for role, content in chat]] * COUNT,
            add_generation_prompt=True,
            return_tensors="pt",
        ).to(self.encoder.device)
        # transformers samples from the global generator, so we sample and it decodes greedily.
        written = model.generate(
            **prompt,
            **dict.fromkeys(("temperature", "top_k", "top_p")),
            do_sample=False,
            logits_processor=[partial(_sample_token, torch.Generator().manual_seed(seed))],
            max_new_tokens=8 + 2 * len(tokenizer.tokenize(query)),
            pad_token_id=tokenizer.eos_token_id,
        )
        answers = tokenizer.batch_decode(written[:, prompt.input_ids.shape[1] :], True)
        return [re.split(r"[.\n]", answer.strip(' "\n'))[0] for answer in answers]


def _sample_token(generator: torch.Generator, _tokens: Tensor, logits: Tensor) -> Tensor:
    """Logits [texts, vocabulary] that leave only one token, drawn from the likeliest."""
    best = logits.topk(TOP_K)
    drawn = torch.multinomial((best.values / TEMPERATURE).softmax(1).cpu(), 1, generator=generator)
    token = best.indices.gather(1, drawn.to(logits.device))
    return torch.full_like(logits, -torch.inf).scatter(1, token, 0)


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
            clauses, reworded = encoder.embed_text([*original.texts, *other.texts]).vectors.chunk(2)
            # Each clause needs a match in the same step; within a step, order is free.
            roles = torch.tensor(original.roles)
            cosines = (clauses @ reworded.T).masked_fill(roles[:, None] != roles, -1)
            if cosines.amax(1).min() >= SAME_MEANING:
                kept.append(text)
    return kept
