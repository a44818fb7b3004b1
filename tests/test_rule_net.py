"""What lets RuleNet carry a rule from one attribute to another."""

import copy

import pytest
import torch

import rpmlib
from rpmlib.models import rule_net
from rpmlib.training.evaluation import model_input
from rpmlib.views.audit import generalisation_table


@pytest.fixture
def model():
    torch.manual_seed(0)
    return rpmlib.build_model("rule_net", "smoke")


def test_the_sums_are_all_that_there_are_and_none_twice():
    both_ways = {tuple(way * s for s in signs) for signs in rule_net.SIGNS for way in (1, -1)}
    assert len(both_ways) == 2 * len(rule_net.SIGNS) == 3**3 - 1 - 3 * 2


def test_the_reasoner_cannot_tell_a_number_by_its_place_its_zero_or_its_direction(model):
    reasoner, numbers = model.reasoner.double(), torch.randn(4, 16, 5, dtype=torch.double)
    order = torch.tensor([3, 0, 4, 1, 2])
    disguised = torch.tensor([1, -1, -1, 1, -1]) * numbers[..., order] + torch.randn(4, 1, 5)
    torch.testing.assert_close(reasoner(disguised), reasoner(numbers)[:, :, order])


def test_presence_costs_little_at_first_and_all_windows_at_once_are_pushed_back(model, small):
    panels = model_input(model, small.spread(4))
    assert model.extra_losses(model(panels), None)["presence"] < 1e-5
    assert model.seen == 4
    copy.deepcopy(model)  # it keeps no part of the graph
    model.presence.bias.data += 30
    model.extra_losses(model(panels), None)["presence"].backward()
    assert model.presence.bias.grad > 1


def test_the_reference_runs_carry_rules_over():
    table = generalisation_table(rpmlib.reference_results("generalisation"))
    held_out = [f"A-I-RAVEN {name}" for name in ("color", "size", "type", "position")]
    assert table.loc[held_out, "RuleNet"].mean() >= 85
