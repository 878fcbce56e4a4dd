"""Random numbers that depend on who asks, never on who else does.

A target's verdict must not change with the other targets in its batch, so one shared stream
will not do. Each draw is instead a function of a key: the seed, mixed with the target and a count.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

_TABLE = 2**20
_ODD = 0x2545F4914F6CDD1D


def scrambled(keys: Tensor) -> Tensor:
    keys = (keys + 1) * _ODD
    keys = (keys ^ (keys >> 31)) * _ODD
    return keys ^ (keys >> 29)


@contextmanager
def seeded_globally(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's own streams, on the CPU and on this device, and put them back afterwards."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


@dataclass
class Dice:
    """A tensor of independent streams. Every draw has the shape of `keys` and advances them."""

    keys: Tensor
    _table: Tensor

    @classmethod
    def seeded(cls, seed: int, device: torch.device) -> Self:
        table = torch.rand(2 * _TABLE, generator=torch.Generator().manual_seed(seed), device="cpu")
        return cls(scrambled(torch.tensor(seed, device=device)), table.clamp_(min=1e-7).to(device))

    def split(self, *salts: Tensor | int | str) -> "Dice":
        """New streams, named by the salts. Tensors broadcast, giving a stream for each entry."""
        keys = self.keys
        for salt in salts:
            keys = scrambled(keys + (zlib.crc32(salt.encode()) if isinstance(salt, str) else salt))
        return Dice(keys, self._table)

    def __getitem__(self, index: Tensor) -> "Dice":
        return Dice(self.keys[index], self._table)

    def each(self, count: int) -> "Dice":
        """`count` new streams from each one, along a new last axis."""
        slots = torch.arange(count, device=self.keys.device)
        return Dice(self._advance()[..., None], self._table).split(slots)

    def below(self, bound: Tensor | int) -> Tensor:
        return (self._advance() >> 8) % bound

    def uniform(self, width: int) -> Tensor:
        """`width` numbers in (0, 1) from each stream: a window on a table, so drawing is a copy."""
        start = self.below(len(self._table) - width)
        windows = self._table.unfold(0, width, 1)
        return windows.index_select(0, start.flatten()).view(*start.shape, width)

    def chance(self, probability: float) -> Tensor:
        return self.uniform(1)[..., 0] < probability

    def logistic(self, width: int) -> Tensor:
        return self.uniform(width).logit_()

    def generator(self) -> torch.Generator:
        """A CPU generator from a single stream, for work that does not involve the targets."""
        return torch.Generator().manual_seed(int(self.below(2**48)))

    @contextmanager
    def as_global_seed(self) -> Iterator[None]:
        """For building torch modules, which draw their first weights from the global state."""
        with seeded_globally(int(self.below(2**48)), self.keys.device):
            yield

    def shuffled(self, items: Tensor) -> Tensor:
        order = torch.randperm(len(items), generator=self.generator(), device="cpu")
        return items[order.to(items.device)]

    def _advance(self) -> Tensor:
        self.keys = scrambled(self.keys ^ 0x5BD1E995)
        return self.keys
