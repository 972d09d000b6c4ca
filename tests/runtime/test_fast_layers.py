"""The faster layers give what the ordinary ones do."""

from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from amr_core.runtime import fast_layers
from amr_core.runtime.devices import CPU
from amr_core.runtime.fast_layers import attention, freeze


def raises(error):
    def operation(*_):
        raise error

    return operation


class Operation:
    def __init__(self, function):
        self.default = function


@pytest.mark.parametrize(
    ("name", "replacement"),
    [
        ("_linear_pointwise", getattr(torch.ops.mkldnn, "_linear_pointwise", None)),
        ("_reorder_linear_weight", raises(AttributeError())),
        ("_linear_pointwise", Operation(raises(RuntimeError("expected 7 arguments")))),
        ("_linear_pointwise", Operation(lambda x, *_: x)),
    ],
    ids=["as it is", "missing", "changed", "wrong"],
)
def test_a_frozen_network_holds_whatever_torchs_private_operations_do(
    name, replacement, monkeypatch
):
    monkeypatch.setattr(torch.ops.mkldnn, name, replacement, raising=False)
    monkeypatch.setattr(fast_layers, "_can_pack", fast_layers._can_pack.__wrapped__)
    torch.manual_seed(0)
    activations = nn.ReLU(), nn.PReLU(), nn.GELU(), nn.GELU("tanh"), nn.Tanh()
    network = nn.Sequential(*(layer for a in activations for layer in (nn.Linear(8, 8), a)))
    x = torch.randn(2, 5, 8)
    torch.testing.assert_close(freeze(deepcopy(network), CPU)(x), network(x))


@pytest.mark.parametrize("offset", [0, 500, -500], ids=["usual", "overflow", "underflow"])
def test_attention_in_bfloat16_holds_at_any_size_of_score(offset):
    torch.manual_seed(0)
    parts = torch.randn(3, 2, 4, 30, 16).bfloat16()
    bias = torch.full((2, 1, 1, 30), float(offset)).index_fill(3, torch.arange(5), -torch.inf)
    expected = F.scaled_dot_product_attention(*parts.float(), bias)
    torch.testing.assert_close(
        attention(*parts, bias.bfloat16()).float(), expected, atol=0.03, rtol=0
    )
