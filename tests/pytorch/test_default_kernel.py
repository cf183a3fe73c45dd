"""The loss's default kernel: what it is, and that a model can lower it only by matching the data."""

import numpy as np
import pytest
import torch
from scipy.stats import trim_mean
from tensors import batches, descend, seeded, shuffles, with_gradients

from kwnb.torch import loss
from kwnb.torch._default_kernel import typical_distance


@pytest.mark.parametrize("n_y", [64, 70, 1500])
def test_it_is_an_rbf_plus_the_energy_distances_kernel_in_the_units_of_y(n_y):
    x, y = batches(n_y=n_y)
    rows = y.numpy()[shuffles(x, y)[1]]
    unit = trim_mean([np.linalg.norm(rows[i] - rows[i - k]) for i in range(n_y) for k in (1, 2, 3, 4)], 0.25)

    def kernel(a, b):
        r = (a[:, None] - b).norm(dim=2) / unit
        return torch.exp(-4 * r**2) + ((a.norm(dim=1)[:, None] + b.norm(dim=1)) / unit - r) / 2

    found, expected = (loss(x, y, kernel=k, generator=seeded()) for k in (None, kernel))
    assert abs(found - expected) < 1e-10


def test_neither_equal_rows_nor_an_outlier_move_the_unit():
    rows = torch.zeros(100, 1)
    assert typical_distance(rows) == 1
    rows[[10, 20, 30, 40, 50]] = 3
    assert typical_distance(rows) == 3
    rows[60] = 1e9
    assert typical_distance(rows) == 3


@pytest.mark.parametrize("labels", [(), (np.arange(64) % 3, np.arange(64) % 2)], ids=["plain", "labelled"])
def test_a_common_scale_changes_nothing_and_has_no_gradient(labels):
    x, y = batches(64, 64)
    value, of_x, of_y = with_gradients(x, y, *labels)
    assert abs((x * of_x).sum() + (y * of_y).sum()) < 1e-10 < 0.01 < abs((x * of_x).sum())
    for scale in (1e-20, 1e20):
        assert abs(loss(scale * x, scale * y, *labels, generator=seeded()) - value) < 1e-10


@pytest.mark.slow
def test_an_encoder_of_both_batches_keeps_its_scale_and_aligns_them():
    """No linear map can match the spreads, so a reward for shrinking would never stop.

    With no reward either way, each step is at right angles to the weights, and Pythagoras gives their norm.
    """
    rng = seeded()
    weights, shift = torch.randn(8, 4, generator=rng).requires_grad_(), 3 * torch.eye(8)[0]
    optimizer, squared = torch.optim.SGD([weights], 0.5), weights.detach().square().sum()
    for _ in range(300):
        source, target = torch.randn(2, 64, 8, generator=rng)
        optimizer.zero_grad()
        loss((source / 2 + shift) @ weights, target @ weights, generator=rng).backward()
        optimizer.step()
        squared += (0.5 * weights.grad).square().sum()
    assert abs(weights.square().sum() / squared - 1) < 1e-4 and weights[0].norm() < 0.1 * weights.norm()


@pytest.mark.slow
@pytest.mark.parametrize(
    "d, mean, spread, first_spread",
    [(4, 10, 1, 1), (4, 1000, 1, 1), (300, 10, 1, 1), (4, 0, 1, 1e-3), (4, 0, 1, 1e3), (4, 10, 0, 1)],
    ids=["10 SD away", "1,000 SD away", "many features", "too narrow", "too wide", "constant data"],
)
def test_a_model_reaches_the_data_from_any_start(d, mean, spread, first_spread):
    rng = seeded()
    shift, scale = torch.zeros(d, requires_grad=True), torch.tensor(float(first_spread), requires_grad=True)

    def objective():
        noise, real = torch.randn(2, 64, d, generator=rng)
        pair = shift + scale * noise, mean + spread * real
        return loss(*pair, generator=rng)

    descend(objective, {shift: max(mean / 40, 0.05), scale: max(first_spread / 40, 0.05)}, 200)
    descend(objective, {shift: 0.05, scale: 0.05}, 100)  # steps that are long enough to arrive cannot settle
    assert (shift - mean).abs().max() < 0.3 and abs(scale.abs() - spread) < 0.1


def test_a_model_cannot_widen_the_kernel():
    """If its spread set the unit, doubling that would halve the loss of a distant model."""
    noise, real = torch.randn(2, 64, 4, generator=seeded())
    pairs = [((spread * noise + 1000).requires_grad_(), real) for spread in (1, 2)]
    narrow, wide = (loss(*pair, generator=seeded()) for pair in pairs)
    assert 0.99 < wide / narrow < 1.01


def test_the_value_does_not_depend_on_which_batch_needs_a_gradient():
    x, y = batches(64, 64)
    flags = [(False, False), (True, False), (False, True)]
    values = [
        loss(x.clone().requires_grad_(a), y.clone().requires_grad_(b), generator=seeded()) for a, b in flags
    ]
    assert len({value.item() for value in values}) == 1
