"""The network, its windows, and running many at once."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from amr_core import AmrError
from amr_core.heads.config import HeadConfig
from amr_core.heads.inputs import HeadInput, collate
from amr_core.heads.model import QDDETR
from amr_core.heads.running import HeadGroup, assemble, probabilities
from amr_core.heads.windows import join_curves, join_spans, plan
from amr_core.runtime.weights import save_weights

SMALL = {"audio_width": 6, "text_width": 5, "width": 16, "feed_forward": 32, "attention_heads": 2}
CONFIGS = {
    "paper": HeadConfig(**SMALL, window=40),
    "shipped": HeadConfig(
        **SMALL, window=40, patch=2, local_layers=2, proposals=True, length_bounds=(2, 5)
    ),
}
seeded = settings(derandomize=True, deadline=None, max_examples=100)


def random_head(config, seed=0):
    torch.manual_seed(seed)
    head = QDDETR(config).eval()
    for parameter in head.parameters():  # some start at zero, which would hide faults
        parameter.data += 0.05 * torch.randn_like(parameter)
    return head


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def test_the_default_head_is_lighthouses_size():
    size = sum(parameter.numel() for parameter in QDDETR(HeadConfig()).parameters())
    assert size == pytest.approx(7_123_237, rel=0.005)


@pytest.mark.parametrize("kind", CONFIGS)
@pytest.mark.parametrize("steps", [1, 25])
def test_a_result_does_not_depend_on_the_rest_of_the_batch(kind, steps):
    config, window = CONFIGS[kind], (noise(steps, 6), noise(2, 5))
    head = random_head(config)
    alone = head(collate([window], config))
    together = head(collate([(noise(40, 6), noise(7, 5)), window], config))
    torch.testing.assert_close(alone.spans[:, 0], together.spans[:, 1], atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(alone.logits[:, 0], together.logits[:, 1], atol=1e-4, rtol=0)
    torch.testing.assert_close(
        alone.saliency[0, :steps], together.saliency[1, :steps], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_group_gives_each_head_and_query_its_answer_in_any_thread(kind, monkeypatch):
    monkeypatch.setattr("amr_core.heads.running.CPU_VALUES", 80 * 16)  # several passes
    config = CONFIGS[kind]
    heads = {str(seed): random_head(config, seed) for seed in range(3)}
    inputs = [HeadInput(noise(100, 4), noise(words, 5)) for words in (3, 4)]
    group, windows = HeadGroup(heads, torch.device("cpu"), torch.float32), plan(100, config.window)
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: group(inputs, 100), range(4)))
    for (row, query), (name, head) in product(enumerate(inputs), heads.items()):
        with torch.no_grad():
            spans, curves = probabilities(head(collate([*map(query.window, windows)], config)))
        expected = assemble(spans.numpy(), curves.numpy(), windows, config, 100)
        for answers in runs:
            np.testing.assert_allclose(answers[row][name].spans, expected.spans, atol=1e-3)
            np.testing.assert_allclose(answers[row][name].saliency, expected.saliency, atol=1e-4)


@seeded
@given(st.integers(1, 2000), st.integers(5, 300))
def test_windows_are_full_and_their_curves_join_without_a_seam(steps, size):
    windows, curve = plan(steps, size), noise(steps)
    assert {window.stop - window.start for window in windows} == {min(size, steps)}
    np.testing.assert_allclose(join_curves([curve[w] for w in windows], windows), curve, atol=1e-5)


@seeded
@given(st.integers(101, 700), st.lists(st.floats(0, 1), min_size=2, max_size=8))
def test_a_moment_across_seams_comes_back_as_one(steps, shares):
    edges = np.unique(np.round(np.array(shares) * steps))
    truth = edges[: len(edges) // 2 * 2].reshape(-1, 2)
    windows, seen = plan(steps, 100), []
    for window in windows:
        parts = truth.clip(window.start, window.stop)
        parts = parts[parts[:, 1] > parts[:, 0]]
        seen.append(np.column_stack([parts, np.full(len(parts), 0.9)]).tolist())
    joined = join_spans(seen, windows)
    np.testing.assert_allclose(joined[np.argsort(joined[:, 0]), :2], truth)


def test_weights_come_back_and_a_wrong_file_is_named(tmp_path, monkeypatch):
    head, path = random_head(CONFIGS["shipped"]), tmp_path / "head.safetensors"
    head.save(path)
    again = QDDETR.load(path)
    assert again.config == head.config
    torch.testing.assert_close(again.state_dict(), head.state_dict(), atol=2e-3, rtol=0)

    with monkeypatch.context() as future:
        future.setattr("amr_core.runtime.weights.VERSION", 99)
        head.save(path)
    with pytest.raises(AmrError, match="newer release"):
        QDDETR.load(path)
    save_weights(path, "encoder", {}, {})
    with pytest.raises(AmrError, match="does not hold head weights"):
        QDDETR.load(path)
