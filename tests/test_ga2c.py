import math

import pytest
import torch
from helpers import Net, evaded, random_graph
from safetensors.torch import save_file

import feint
from feint import InputError, Threat
from feint.attacks.ga2c import GA2C, Policy, Settings, losses

ONE_EPISODE = {"edges": 2, "queries": 2}


def test_returns_are_discounted_sums():
    rewards = torch.tensor([[0.0, 0], [1, 2], [4, 0]])
    assert losses.discounted_returns(rewards, 0.5).tolist() == [[1.5, 1], [3, 2], [4, 0]]


def test_the_reward_is_the_rise_in_loss():
    before, after = torch.tensor([[0.8, 0.2]]).log(), torch.tensor([[0.4, 0.6]]).log()
    assert losses.loss_gain(before, after, torch.tensor([0])) == pytest.approx(math.log(2))


def test_losses_by_hand():
    assert losses.policy_loss(torch.tensor([-1.0, -3]), torch.tensor([2.0, -1])) == -0.5
    assert losses.value_loss(torch.tensor([1.0, 5]), torch.tensor([2.0, 2])) == 2
    assert losses.feature_loss(torch.tensor([6.0, 4]), 4, 4) == 0.125
    assert losses.feature_loss(torch.tensor([3.0]), 2, 4) == 0
    standard = losses.standardised(torch.tensor([1.0, 3, 10, 30]), torch.tensor([0, 0, 2, 2]))
    assert standard.tolist() == pytest.approx([-1, 1, -1, 1], abs=0.01)


def test_sampling_is_hard_forwards_and_relaxed_backwards():
    log_odds = torch.tensor([-math.log(3), math.log(3)], requires_grad=True)
    drawn = losses.straight_through_bernoulli(log_odds, 1.0)
    drawn.sum().backward()
    assert drawn.tolist() == [0, 1]
    assert log_odds.grad.tolist() == pytest.approx([3 / 16, 3 / 16])


@pytest.fixture(scope="module")
def trained(gcn, spam):
    attack, threat = GA2C(), Threat(**ONE_EPISODE, setup_queries=30_000)
    return attack, feint.audit(gcn, spam, threat=threat, attacks=[attack])


def test_training_beats_the_untrained_policy_and_chance(trained, gcn, spam):
    attack, report = trained
    for name in ("ga2c", "random"):
        other = feint.audit(
            gcn, spam, threat=Threat(**ONE_EPISODE, setup_queries=0), attacks=[name]
        )
        assert len(evaded(report)) > 2 * len(evaded(other))
    assert attack.curve[-1].queries == report.setup_queries


def test_training_stops_early_when_nothing_improves():
    attack = GA2C(Settings(batch=16, updates_per_epoch=1, patience=3))
    feint.audit(lambda x, edge_index: x, random_graph(40, 40), attacks=[attack])
    assert [epoch.flip_rate for epoch in attack.curve] == [0] * 4


def test_a_saved_policy_attacks_as_it_did_and_takes_new_targets(trained, gcn, spam, tmp_path):
    attack, report = trained
    attack.policy.save(tmp_path / "policy.safetensors")
    loaded = GA2C(policy=Policy.load(tmp_path / "policy.safetensors"))
    again = feint.audit(
        gcn, spam, targets=range(300), threat=Threat(**ONE_EPISODE), attacks=[loaded]
    )
    assert again.setup_queries == 0
    assert [t for t in evaded(again) if spam.test_mask[t]] == evaded(report) != evaded(again)
    with pytest.raises(InputError, match="86 columns and 2 classes"):
        feint.audit(Net("gcn", 6), random_graph(9, 9), attacks=[loaded])


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        (None, "not feint-ga2c-policy"),
        ({"format": "feint-ga2c-policy", "version": "99"}, "version is 99"),
        ({"format": "feint-ga2c-policy", "version": "1"}, "do not fit"),
    ],
)
def test_another_file_is_refused(tmp_path, metadata, cause):
    save_file({"w": torch.zeros(1)}, tmp_path / "other", metadata)
    with pytest.raises(InputError, match=cause):
        Policy.load(tmp_path / "other")
