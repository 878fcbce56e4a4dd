"""The entry point of hardening."""

from dataclasses import replace
from numbers import Real
from typing import Any

import torch
from torch.nn import Module

from feint.core.devices import on_one_device, one_thread
from feint.core.dice import Dice
from feint.core.errors import InputError
from feint.core.features import dense, require_no_gaps
from feint.core.graph import Graph
from feint.core.labels import Labelled
from feint.core.names import Names
from feint.core.rules import Rules
from feint.core.threat import Threat, check_count, checked_threat
from feint.defences.adversarial import trained_against_injection
from feint.defences.distil import distilled, soft_labels
from feint.defences.votes import BoundedVotes, best_settings


def harden(
    data: Any,
    *,
    threat: Threat | None = None,
    model: Module | None = None,
    robustness: float = 0.35,
    seed: int = 0,
    device: str | torch.device | None = None,
) -> Module:
    """Train a model that keeps its answers when fakes are added.

    Args:
        data: A PyG `Data` with `y`, `train_mask` and `val_mask`. No other label is read.
        threat: What the model must withstand. By default one fake.
        model: An architecture of which to train a copy against injection. By default the result
            is a `BoundedVotes` model, whose answers a white-box audit can prove.
        robustness: From 0 to 1, the weight of accuracy under attack against clean accuracy.
        seed: The same seed gives the same model.
        device: Where to train, and where the result is. By default where `model` or `data` is.
    """
    check_count("seed", seed, 0, 2**63 - 1)
    if not (isinstance(robustness, Real) and 0 <= robustness <= 1):
        raise InputError(f"robustness must be a number from 0 to 1, not {robustness!r}")
    if not (model is None or isinstance(model, Module)):
        raise InputError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    with torch.inference_mode(False), torch.enable_grad(), one_thread():
        graph = Graph.of(data)
        graph = replace(graph, x=dense(graph.x, "hardening"))
        model, graph = on_one_device(model, graph, device)
        names = Names.of(data, graph)
        require_no_gaps(graph.x, "hardening", names.columns)
        rules = Rules(checked_threat(threat), graph, names)
        labelled, dice = Labelled.of(data, graph), Dice.seeded(int(seed), graph.x.device)
        with dice.split("weights").as_global_seed():
            targets = soft_labels(graph, labelled)
            if model is not None:
                return trained_against_injection(model, rules, targets, robustness, dice)
            reader = distilled(graph, targets, graph.nodes)
            # On rows that it was taught, a reader has little need of votes. Users' rows are new.
            unseen = torch.isin(graph.nodes, labelled.val) & ~torch.isin(
                graph.nodes, labelled.train
            )
            stand_in = distilled(graph, targets, graph.nodes[~unseen])
    settings = best_settings(stand_in, rules, labelled.val, labelled.val_labels, robustness)
    return BoundedVotes(reader, *settings).eval()
