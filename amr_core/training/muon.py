"""The Muon optimiser (Jordan and others), with updates of the same size as AdamW's.

torch's own always multiplies in bfloat16, which is 40 times slower on a CPU that lacks it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from amr_core.runtime.devices import fast_dtype

MOMENTUM = 0.9


class Muon(Optimizer):
    def __init__(self, matrices: Iterable[Tensor], rate: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape: dict[torch.Size, list[Tensor]] = {}
        for matrix in group["params"]:
            if matrix.grad is not None:
                by_shape.setdefault(matrix.shape, []).append(matrix)
        for shape, matrices in by_shape.items():
            updates = orthogonalised(torch.stack([self._nesterov(matrix) for matrix in matrices]))
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(update, alpha=group["lr"] * 0.2 * max(shape) ** 0.5)

    def _nesterov(self, matrix: Tensor) -> Tensor:
        assert matrix.grad is not None
        if not (state := self.state[matrix]):
            state["momentum"] = torch.zeros_like(matrix)
        return matrix.grad.lerp(state["momentum"].lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)


def orthogonalised(x: Tensor) -> Tensor:
    """[n, rows, columns], with singular values brought near 1 by five Newton-Schulz steps."""
    if x.shape[1] > x.shape[2]:
        return orthogonalised(x.mT).mT
    x = (x / torch.linalg.matrix_norm(x, keepdim=True).clamp(min=1e-7)).to(fast_dtype(x.device))
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
