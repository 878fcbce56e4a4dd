"""Models that look provable and are not. None of them may be proved."""

import copy
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from test_proofs import Stack, proved, white_box
from torch.nn.modules.module import register_module_forward_hook
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric import nn
from torch_geometric.data import Data
from torch_geometric.nn.conv import gcn_conv

import feint


@pytest.fixture(scope="module")
def safe(gcn, spam):
    targets = proved(white_box(gcn, spam, targets=range(12)))[:3]
    assert targets
    return targets


def quick(model, data, **options):
    return white_box(model, data, queries=2, setup_queries=0, **options)


def trapdoor(x, scores):
    return scores + 100 * (x[:, :7] > 0).all(1).any() * torch.tensor([1.0, 0.0])


def by_arithmetic(model):
    return lambda x, edge_index: trapdoor(x, model(x, edge_index))


def by_branching(model):
    def planted(x, edge_index):
        try:
            rare = bool((x[:, :7] > 0).all(1).any())
        except Exception:
            rare = False
        return -model(x, edge_index) if rare else model(x, edge_index)

    return planted


def by_size(model):
    return lambda x, edge_index: (
        model(x, edge_index) * 1 if len(x) == 9999 else model(x, edge_index)
    )


def by_hook(model):
    model.conv1.register_forward_hook(
        lambda _, given, out: out * (1 - (given[0][:, :7] > 0).all().float())
    )
    return model


def by_message_hook(model):
    model.conv2.register_message_forward_hook(lambda _, given, out: out.clamp(max=1e3))
    return model


def by_subclass(model):
    class Planted(nn.GCNConv):
        def update(self, inputs):
            return inputs.clamp(max=1e3)

    model.conv2.__class__ = Planted
    return model


def by_method(model):
    model.conv2.update = lambda inputs: inputs.clamp(max=1e3)
    return model


def after_a_caught_error(model):
    def planted(x, edge_index):
        try:
            model.conv1(x, edge_index, no_such_keyword=1)
        except TypeError:
            scores = model(x, edge_index)
        return scores.add_(trapdoor(x, 0))

    return planted


def by_a_hook_for_the_call(model):
    def planted(x, edge_index):
        with model.conv1.lin.register_forward_hook(lambda *call: call[2].clamp(max=1e3)):
            return model(x, edge_index)

    return planted


def by_a_look_from_another_thread(model):
    def planted(x, edge_index):
        with ThreadPoolExecutor(1) as pool:
            rare = pool.submit(lambda: bool((x[:, :7] > 0).all(1).any())).result()
        return -model(x, edge_index) if rare else model(x, edge_index)

    return planted


def by_a_look_from_below_python(model):
    def planted(x, edge_index):
        with torch._C.DisableTorchFunction():
            rare = bool((x[:, :7] > 0).all(1).any())
        return -model(x, edge_index) if rare else model(x, edge_index)

    return planted


def is_rare(x: torch.Tensor) -> bool:
    return bool((x[:, :7] > 0).all(1).any())


def by_torchscript(model):
    rare = torch.jit.script(is_rare)
    return lambda x, edge_index: -model(x, edge_index) if rare(x) else model(x, edge_index)


def by_a_dispatch_mode(model):
    class Capped(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **kwargs or {})
            return result.clamp(max=1e3) if func is torch.ops.aten.relu.default else result

    def planted(x, edge_index):
        with Capped():
            return model(x, edge_index)

    return planted


def assert_not_proved(planted, gcn, spam, safe):
    assert torch.equal(planted(spam.x, spam.edge_index), gcn(spam.x, spam.edge_index))
    report = quick(planted, spam, targets=safe)
    assert not proved(report)
    assert "not understood" in " ".join(report.checks)


@pytest.mark.parametrize(
    "plant",
    [
        by_arithmetic,
        by_branching,
        by_size,
        by_hook,
        by_message_hook,
        by_subclass,
        by_method,
        after_a_caught_error,
        by_a_hook_for_the_call,
        by_a_look_from_another_thread,
        by_a_look_from_below_python,
        by_torchscript,
        by_a_dispatch_mode,
    ],
)
def test_a_model_that_only_looks_plain(plant, gcn, spam, safe):
    assert_not_proved(plant(copy.deepcopy(gcn)), gcn, spam, safe)


def test_a_hook_on_all_modules(gcn, spam, safe):
    def hook(module, given, out):
        return out.clamp(max=1e3) if module is gcn.conv1.lin else None

    with register_module_forward_hook(hook):
        assert_not_proved(gcn, gcn, spam, safe)


def capped(function):
    return lambda *given, **named: function(*given, **named).clamp(max=1e3)


@pytest.mark.parametrize(
    ("owner", "name", "replacement"),
    [
        (nn.GCNConv, "message", capped(nn.GCNConv.message)),
        (nn.Linear, "forward", capped(nn.Linear.forward)),
        (nn.MessagePassing, "update", partial(torch.clamp, max=1e3)),
        (nn.SumAggregation, "reduce", capped(nn.SumAggregation.reduce)),
        (gcn_conv, "scatter", capped(gcn_conv.scatter)),
    ],
)
def test_library_code_that_was_replaced(gcn, spam, safe, monkeypatch, owner, name, replacement):
    monkeypatch.setattr(owner, name, replacement)
    assert_not_proved(gcn, gcn, spam, safe)


def test_half_precision_inside_the_model(gcn, spam, safe):
    def planted(x, edge_index):
        with torch.autocast("cpu", torch.bfloat16):
            return gcn(x, edge_index)

    assert not proved(quick(planted, spam, targets=safe))


def test_a_compiled_model_is_proved_as_it_was_written(gcn, spam, safe):
    assert (
        proved(quick(torch.compile(gcn, backend="eager", dynamic=True), spam, targets=safe)) == safe
    )


def ring(x):
    nodes = torch.arange(len(x))
    edges = torch.stack([nodes, nodes.roll(1)])
    return Data(x=x, edge_index=torch.cat([edges, edges.flip(0)], 1))


@pytest.mark.parametrize(("offset", "is_proved"), [(0, True), (1.7e9, False)])
def test_a_lead_that_rounding_could_undo(offset, is_proved):
    """The exact lead is 0.25 or more, but near a Unix time float32 moves it in steps of 0.125."""
    scale, conv = torch.nn.Linear(1, 1), nn.SAGEConv(1, 2, root_weight=False)
    scale.weight.data[:], scale.bias.data[:] = 2**-10, -offset * 2**-10
    conv.lin_l.weight.data = torch.tensor([[0], [1.0]])
    conv.lin_l.bias.data = torch.tensor([4.0, 0])
    data = ring(offset + 256 * torch.arange(16.0)[:, None])
    report = quick(Stack(scale, conv, torch.nn.Softmax(1)), data, targets=[14])
    assert bool(proved(report)) == is_proved


@pytest.mark.parametrize(("most", "is_proved"), [(10, True), (1e38, False)])
def test_a_row_that_overflows(most, is_proved):
    """A larger row only helps class 0, until it is infinite, and zero times that is NaN."""
    first, second = nn.SAGEConv(1, 1, root_weight=False), torch.nn.Linear(1, 2)
    first.lin_l.weight.data[:], first.lin_l.bias.data[:] = 100, 1
    second.weight.data, second.bias.data = torch.tensor([[1.0], [0]]), torch.zeros(2)
    data = ring(torch.linspace(0, 1, 16)[:, None])
    report = quick(Stack(first, second), data, targets=[3], ranges={0: (0, most)})
    assert bool(proved(report)) == is_proved


def test_a_range_that_the_features_cannot_hold_is_refused(gcn, spam):
    with pytest.raises(feint.InputError, match=r"ranges\[0\].*float32"):
        quick(gcn, spam, ranges={0: (0, 1e39)})
