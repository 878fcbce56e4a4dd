"""GA2C's three networks, and the file that holds them."""

import json
import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from feint.attacks.ga2c.scene import Scene
from feint.attacks.ga2c.settings import Settings
from feint.core.domains import FeatureDomain
from feint.core.errors import InputError
from feint.core.sparse import Sparse
from feint.core.weights import load_weights, save_weights
from feint.oracle.oracle import Oracle

_FORMAT, _VERSION = "ga2c-policy", 1
# Adam moves each weight about equally, so an input of this size is learnt from this much faster.
CLASS_GAIN, _SHIFT_GAIN = 48.0, 16.0
ROLES = TARGET, NEIGHBOUR, NEAR, FAKE = range(4)


@dataclass(frozen=True)
class State:
    """What the networks know of some episodes, one row each, beyond the clean graph."""

    centre: Tensor  # The target's place in the scene's targets.
    label: Tensor  # The victim's clean answer.
    scores: Tensor  # Its answer now.
    fakes: Tensor  # (episodes, fakes, hidden) The embeddings of the fakes so far.
    progress: Tensor  # The target's degree, and how much of each budget is gone.

    @property
    def classes(self) -> Tensor:
        """The class to leave and the closest rival, one-hot."""
        own = one_hot(self.label, self.scores.shape[1])
        rival = self.scores.masked_fill(own.bool(), -torch.inf).argmax(1)
        return torch.cat([own, one_hot(rival, own.shape[1])], 1).float()


class Units(nn.Module):
    """Brings features to a common scale, so that one learning rate suits any graph."""

    centre: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.empty(width))
        self.register_buffer("scale", torch.empty(width))

    def through(self, layer: Any, rows: Sparse | Tensor) -> Tensor:
        """A linear layer on scaled rows. Scaling its weights instead keeps sparse rows sparse."""
        weights = layer.weight.T * self.scale[:, None]
        return rows @ weights + (layer.bias - self.centre @ weights)


class Convolutions(nn.Module):
    """K graph convolutions."""

    def __init__(self, width: int, hidden: int, layers: int) -> None:
        super().__init__()
        sizes = [width] + [hidden] * layers
        self.layers = nn.ModuleList(map(nn.Linear, sizes, sizes[1:]))

    def forward(self, scene: Scene, units: Units) -> Tensor:
        embedded = scene.features
        for depth, (layer, hop) in enumerate(zip(self.layers, scene.hops, strict=True)):
            embedded = (hop @ (layer(embedded) if depth else units.through(layer, embedded))).relu()
        assert isinstance(embedded, Tensor)
        return embedded


class NodeGenerator(nn.Module):
    def __init__(self, width: int, classes: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.convolutions = Convolutions(width, hidden, layers)
        self.words = nn.Linear(2 * hidden + 2 * classes, width)

    def encode(self, scene: Scene, units: Units) -> Tensor:
        embedded = self.convolutions(scene, units)
        return torch.cat([scene.readout @ embedded, embedded[scene.place(scene.targets)]], 1)

    @torch.no_grad()
    def warm_start(self, effects: Tensor, domain: FeatureDomain) -> None:
        """Favour the columns known to raise the rival's score and to lower the target's own."""
        effects = domain.log_odds(effects - effects.mean(1, keepdim=True), self.words.bias.mean())
        self.words.weight[:, -2 * effects.shape[1] :] = (
            torch.cat([-effects, effects], 1) / CLASS_GAIN
        )

    def forward(self, encoded: Tensor, state: State) -> Tensor:
        """z_n: the chance of each word, before the neighbourhood prior."""
        inputs = torch.cat([encoded[state.centre], CLASS_GAIN * state.classes], 1)
        return self.words(inputs).sigmoid()


class EdgeSampler(nn.Module):
    def __init__(self, width: int, classes: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.convolutions = Convolutions(width, hidden, layers)
        self.traits = nn.Linear(classes + 1, hidden)
        self.roles = nn.Linear(len(ROLES), hidden, bias=False)
        self.row = nn.Linear(width, hidden)
        self.wish = nn.Linear(2 * hidden + 2 * classes + 3, hidden)

    def encode(self, scene: Scene, units: Units, traits: Tensor) -> Tensor:
        return self.convolutions(scene, units) + self.traits(traits)

    def forward(
        self, encoded: Tensor, scene: Scene, state: State, roles: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Eq. 5's logits, before the prior: for near sites and earlier fakes, and for the pool."""
        target = encoded[scene.place(scene.targets)[state.centre]]
        wish = self.wish(torch.cat([target, state.fakes[:, -1], state.classes, state.progress], 1))
        near = torch.cat([encoded[scene.place(scene.sites)[state.centre]], state.fakes[:, :-1]], 1)
        near = (near * wish[:, None]).sum(2) + (wish @ self.roles.weight).gather(1, roles)
        return near, wish @ encoded[scene.place(scene.pool)].T


class ValuePredictor(nn.Module):
    def __init__(self, width: int, classes: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.convolutions = Convolutions(width, hidden, layers)
        self.scores = nn.Linear(hidden + classes + 3, classes)
        self.shift = nn.Linear(4, 1)

    def encode(self, scene: Scene, units: Units) -> Tensor:
        return self.convolutions(scene, units)[scene.place(scene.targets)]

    def forward(self, encoded: Tensor, state: State) -> Tensor:
        """The return to expect, as the loss of predicted scores against the clean answer."""
        now = state.scores.softmax(1)
        predicted = self.scores(torch.cat([encoded[state.centre], now, state.progress], 1))
        facts = torch.cat([state.progress, now.gather(1, state.label[:, None])], 1)
        loss = nn.functional.cross_entropy(predicted, state.label, reduction="none")
        return loss + _SHIFT_GAIN * self.shift(facts)[:, 0]


class Policy(nn.Module):
    """The node generator, edge sampler and value predictor for one graph and one victim."""

    def __init__(self, width: int, classes: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.shape = {"width": width, "classes": classes, "hidden": hidden, "layers": layers}
        # Built without values, since drawing them the usual way would use global random state.
        with torch.device("meta"):
            self.generator = NodeGenerator(**self.shape)
            self.sampler = EdgeSampler(**self.shape)
            self.critic = ValuePredictor(**self.shape)
            self.units = Units(width)

    @classmethod
    @torch.no_grad()
    def untrained(cls, oracle: Oracle, settings: Settings) -> Self:
        rows = oracle.rules.rows
        policy = cls(rows.width, oracle.clean.scores.shape[1], settings.hidden, settings.layers)
        policy.to_empty(device="cpu")
        generator = oracle.dice.split("weights").generator()
        for weights in policy.parameters():
            if weights.dim() > 1:
                nn.init.xavier_uniform_(weights, generator=generator)
            else:
                weights.zero_()
        for layer in (policy.generator.words, policy.critic.shift, policy.sampler.roles):
            layer.weight.zero_()
        policy.to(oracle.graph.x.device)
        centre, scale = rows.standardisation
        policy.units.centre.copy_(centre)
        policy.units.scale.copy_(scale)
        share = min(rows.entries / settings.balance / rows.width, 0.5)
        policy.generator.words.bias.fill_(math.log(share / (1 - share)))
        return policy

    def save(self, path: str | PathLike[str]) -> None:
        save_weights(Path(path), self.state_dict(), _FORMAT, _VERSION, self.shape)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        weights, shape, _ = load_weights(Path(path), _FORMAT, _VERSION)
        try:
            policy = cls(**shape)
            policy.load_state_dict(weights, assign=True)
        except (TypeError, RuntimeError) as error:
            raise InputError(f"{path}: its weights do not fit {json.dumps(shape)}") from error
        return policy
