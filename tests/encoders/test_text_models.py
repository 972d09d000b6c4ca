"""The text models against transformers', which they stand in for."""

import pytest
import torch
import transformers
from tiny_encoders import BERT, shaken

from amr_core.encoders.builtin import sentences
from amr_core.encoders.builtin.sentences import SentenceEncoder
from amr_core.encoders.tuned.bert import KINDS, load_bert
from amr_core.runtime.devices import CPU
from amr_core.runtime.hub import MODEL_FILES, fetch

TEXTS = ["A dog barks", "un café très bruyant 🐕 犬", "<pad> [MASK] <mask> it's", "knock " * 600]


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_each_kind_on_random_weights(kind):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **BERT | {"num_attention_heads": 2})
    stock = shaken(transformers.AutoModel.from_config(config))
    ids = torch.randint(config.vocab_size, (2, 300))
    mask = (torch.arange(300) < torch.tensor([[300], [7]])).long()
    expected = stock(input_ids=ids, attention_mask=mask)
    states, pooled = load_bert(kind, stock.state_dict(), 2, config.layer_norm_eps)(ids, mask)
    torch.testing.assert_close(states[mask > 0], expected.last_hidden_state[mask > 0])
    torch.testing.assert_close(pooled, expected.pooler_output)


@pytest.mark.parametrize(
    ("name", "kinds"),
    [("all-mpnet-base-v2", KINDS), ("all-MiniLM-L6-v2", KINDS), ("all-MiniLM-L6-v2", ())],
    ids=["mpnet", "bert", "a kind that only transformers knows"],
)
@torch.no_grad()
def test_a_sentence_model_on_its_real_weights(name, kinds, monkeypatch):
    monkeypatch.setattr(sentences, "KINDS", kinds)
    repository = f"sentence-transformers/{name}"
    folder = fetch(repository, *MODEL_FILES, "tokenizer.json", "tokenizer_config.json")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    stock = transformers.AutoModel.from_pretrained(folder)
    ours = SentenceEncoder(repository, CPU, torch.float32)
    for text, tokens in zip(TEXTS, ours(TEXTS[:3])[1] + ours(TEXTS[3:])[1], strict=True):
        expected = stock(**tokenizer(text, truncation=True, return_tensors="pt"))
        torch.testing.assert_close(tokens, expected.last_hidden_state[0], atol=1e-4, rtol=0)
