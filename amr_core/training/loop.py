"""The training loop that all networks share: seeded, logged, and resumable after a kill."""

import json
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.random import Generator
from pydantic import BaseModel, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.optim import Adam, Optimizer
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from tqdm import trange

from amr_core.runtime.files import replacing, write_text
from amr_core.training.muon import Muon


class Schedule(BaseModel, extra="forbid"):
    epochs: PositiveInt
    batch: PositiveInt = 32
    optimiser: Literal["adamw", "adam", "muon"] = "adamw"
    rate: PositiveFloat = 1e-4
    weight_decay: float = 1e-4
    clip: float = 0.1  # gradient norm
    cosine: bool = False  # warm up, then decay to zero; otherwise the rate is constant
    averaging: float = 0.0  # decay of a moving average of the weights, which is what is kept


def fit(
    model: nn.Module,
    losses: Callable[[np.ndarray, Generator], Mapping[str, Tensor]],
    examples: int,
    schedule: Schedule,
    seed: int,
    folder: Path,
    validate: Callable[[nn.Module], float] | None = None,
) -> None:
    """Train on `losses(example indices, rng)`; leave the best or the last weights in `model`.

    Each epoch is seeded anew, so a resumed run ends with the same weights as an unbroken one.
    """
    torch.set_flush_denormal(True)  # tiny gradients can otherwise slow a CPU severalfold
    optimisers = _optimisers(model, schedule)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(schedule.averaging))
    parts: dict[str, nn.Module | Optimizer] = {"model": model, "average": average, **optimisers}
    state: dict = {"log": [], "best": None, "best_score": -math.inf}
    saved = folder / "state.pt"
    if saved.exists():
        state = torch.load(saved, map_location="cpu", weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(state[name])

    batches = math.ceil(examples / schedule.batch)
    for epoch in range(len(state["log"]), schedule.epochs):
        rng = np.random.default_rng([seed, epoch])
        torch.manual_seed(int(rng.integers(2**63)))
        order = np.array_split(rng.permutation(examples), batches)
        totals: dict[str, float] = {}
        began = time.monotonic()
        model.train()
        title = f"{folder.name} {epoch + 1}/{schedule.epochs}"
        for step in trange(batches, desc=title, leave=False, disable=None):
            done = (epoch * batches + step + 1) / (schedule.epochs * batches)
            shape = min(1, 25 * done) * math.cos(done * math.pi / 2) ** 2 if schedule.cosine else 1
            terms = losses(order[step], rng)
            model.zero_grad()
            torch.stack(list(terms.values())).sum().backward()
            nn.utils.clip_grad_norm_(model.parameters(), schedule.clip, foreach=True)
            for optimiser in optimisers.values():
                optimiser.param_groups[0]["lr"] = schedule.rate * shape
                optimiser.step()
            if schedule.averaging or step == batches - 1:
                average.update_parameters(model)
            for name, term in terms.items():
                totals[name] = totals.get(name, 0) + term.item() / batches

        if validate:
            with torch.no_grad():
                totals["validation"] = validate(average.module.eval())
        if not validate or totals["validation"] >= state["best_score"] or state["best"] is None:
            state["best"] = {name: w.clone() for name, w in average.module.state_dict().items()}
            state["best_score"] = totals.get("validation", -math.inf)
        state["log"].append({"epoch": epoch + 1, "seconds": time.monotonic() - began, **totals})
        with replacing(saved) as scratch:
            torch.save(state | {name: part.state_dict() for name, part in parts.items()}, scratch)
        write_text(folder / "log.jsonl", "".join(json.dumps(row) + "\n" for row in state["log"]))
    model.load_state_dict(state["best"])
    model.eval()
    torch.set_flush_denormal(False)


def _optimisers(model: nn.Module, schedule: Schedule) -> dict[str, Optimizer]:
    """Muon, which learns much more from a short run, takes only the hidden matrices."""
    muon = schedule.optimiser == "muon"
    matrices = [p for p in model.parameters() if muon and p.ndim == 2 and min(p.shape) >= 16]
    rest = [p for p in model.parameters() if not any(p is matrix for matrix in matrices)]
    rate, decay = schedule.rate, schedule.weight_decay
    decoupled = schedule.optimiser != "adam"
    adam = Adam(rest, rate, weight_decay=decay, fused=True, decoupled_weight_decay=decoupled)
    if not matrices:
        return {"adam": adam}
    return {"adam": adam, "muon": Muon(matrices, rate, decay)}
