"""A cheap lower bound on a target's lead, over all wirings and rows at once.

Each ReLU gives way to a line, and each link may assume the row that suits it best. The lead is
then a sum with one term a link, and a fake takes the most harmful links that it can afford.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from feint.core.ragged import indices
from feint.proofs.layers import relaxed
from feint.proofs.scene import Scene


@dataclass(frozen=True)
class Tariff:
    """What each link adds to the lead at least, when `on_target` fakes link the target.

    Attributes:
        base: (rivals,) The lead before any link is counted.
        at_target: (rivals, degrees) For the link from a fake of that in-degree to the target.
        at_sites: (rivals, degrees, sites) For its link to another site.
        on, off: (rivals,) The least for all links of one fake, on the target and off it.
        bound: (rivals,) The least lead.
    """

    on_target: int
    base: Tensor
    at_target: Tensor
    at_sites: Tensor
    on: Tensor
    off: Tensor
    bound: Tensor


def tariff(scene: Scene, on_target: int) -> Tariff:
    ground, near = scene.ground, scene.near
    scheme, fakes = ground.scheme, ground.rules.nodes
    links = indices(fakes + 1, scene.sites).repeat(near, 1)
    links[0] = on_target
    degree = scene.degree[:near, None] + links
    intake, thinning = scheme.at_sink(degree), ground.thinning(scene.sites[:near, None], links)

    # A reader's own links and the target's are known. Those of the other sites it reads are not.
    loop = scene.source == scene.reader
    from_target = (scene.source == 0) & ~loop
    others = ~loop & ~from_target & scene.allowed[scene.source]
    loops, reads_target = (scene.per_reader(each, scene.reader) for each in (loop, from_target))
    sums = scene.sums + reads_target[:, None] * thinning[0, 0] * scene.messages[0]
    sums = sums[:, None] + (loops[:, None] * thinning)[..., None] * scene.messages[:near, None]
    centre = scene.own[:, None] + intake[..., None] * sums
    sway = scene.thinning_range(others, fakes * ground.rules.edges)[:, :, None]
    sway = sway + links[..., None] * ground.sent_range[:, None, None]

    shares = intake[0, 0] * scene.read_by_target[:, None] * scheme.at_source(degree)
    weights = shares[..., None] * scene.passed[:, None, None]
    weights[:, 0] += scene.kept[:, None]
    slopes, values = _lines(scene, weights, centre, intake[..., None] * sway)
    slopes = slopes * intake[..., None]

    at_sites = values.new_zeros(len(values), len(ground.degrees), len(scene.sites))
    changes = (values[:, 1:, 1:] - values[:, 1:, :1]) / links[1:, 1:]
    pushes = ground.cheapest_message(slopes[:, 1:, 1:])
    weighted = ground.fake_weights[:, None, None] * pushes[:, None]
    at_sites[:, :, 1:near] = (changes[:, None] + weighted).amin(3)
    if scheme.loops:
        at_sites += _by_thinning(scene, slopes, others)[:, None]
    at_sites *= scene.allowed

    at_target = _on_target(scene, degree[0, 0], slopes[:, 0, 0])
    most = min(ground.rules.edges, len(scene.sites))
    best = pad(at_sites.topk(most, largest=False).values.clamp(max=0).cumsum(2), (1, 0))
    kinds, rooms = indices(len(ground.rooms), best), ground.rooms
    off = best[:, kinds, rooms.clamp(max=most)].amin(1)
    on = (at_target + best[:, kinds, (rooms - 1).clamp(0, most)])[:, rooms > 0].amin(1)
    base = scene.bias + values[:, :, 0].sum(1)
    bound = base + on_target * on + (fakes - on_target) * off
    return Tariff(on_target, base, at_target, at_sites, on, off, bound)


def _lines(scene: Scene, weights: Tensor, centre: Tensor, sway: Tensor) -> tuple[Tensor, Tensor]:
    """For hidden states that sway about a centre: their bound's slopes, and its value there."""
    if not scene.ground.layer.rectified:
        return weights, (weights * centre).sum(-1)
    slope, lift = relaxed(weights, centre + sway[0], centre + sway[1])
    return weights * slope, (weights * (slope * centre + lift)).sum(-1)


def _by_thinning(scene: Scene, slopes: Tensor, edges: Tensor) -> Tensor:
    """(rivals, sites) What a link adds by raising a site's degree, which mutes its messages."""
    ground, source = scene.ground, scene.source[edges]
    messages = scene.times[edges, None] * scene.messages[source]
    effects = torch.einsum("rekh,eh->rek", slopes[:, scene.reader[edges]], messages).amax(2)
    total = effects.new_zeros(len(effects), len(scene.sites)).index_add_(1, source, effects)
    counts = (1, ground.rules.nodes)
    return torch.minimum(*(total * ground.thinning(scene.sites, each) / each for each in counts))


def _on_target(scene: Scene, target_degree: Tensor, target_slopes: Tensor) -> Tensor:
    """A fake on the target sends it a message in each layer, and both come from one row."""
    ground, scheme = scene.ground, scene.ground.scheme
    intake = scheme.at_sink(ground.degrees.double() + scheme.loops)[:, None]
    weight, others = ground.fake_weights[:, None], ground.degrees[:, None] - ground.takes
    from_target = ground.takes * scheme.at_source(target_degree) * scene.messages[0]
    centre = ground.layer.bias + intake * from_target

    hears_fakes = ground.rules.nodes > 1 or not ground.takes
    heard = torch.cat([ground.real_range] * ground.takes + [ground.sent_range] * hears_fakes)
    sway = others * torch.stack(heard.aminmax(dim=0))[:, None]
    sway = sway + scheme.loops * weight * ground.message_range[:, None]
    sway = intake * sway + ground.kept_range[:, None]
    weights = scheme.at_sink(target_degree) * weight * scene.passed[:, None]
    slopes, values = _lines(scene, weights, centre, sway)

    on_message = weight * (scheme.loops * intake * slopes + target_slopes[:, None])
    values = values + ground.cheapest(torch.cat([on_message, slopes], 2))
    if not others.any():
        return values
    each = [ground.cheapest_real(intake * slopes)] if ground.takes else []
    if hears_fakes:
        push = ground.cheapest_message(intake * slopes)
        each += [ground.fake_weights[end] * push for end in (0, -1)]
    return values + others[:, 0] * torch.stack(each).amin(0)
