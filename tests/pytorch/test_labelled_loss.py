"""`kwnb.torch.loss` with labels."""

import numpy as np
import pytest
import torch
from oracles import mixture_squared, rbf
from scipy.optimize import linear_sum_assignment
from tensors import assert_0_on_average, batches, descend, seeded, shuffles, with_gradients

import kwnb
from kwnb.torch import loss


def test_it_is_the_transport_between_halves_less_that_within_each_batch():
    x, y = batches(40, 40)
    labels_x, labels_y = torch.tensor([7] + [3, 5, 5] * 13), np.array(["b", "a", "c", "c"] * 10)
    x, y = x + 2 * labels_x[:, None], y / 2 + 5 * torch.tensor(np.searchsorted([*"abc"], labels_y))[:, None]
    (a, a2), (b, b2) = (
        [(rows.numpy()[half], np.asarray(labels)[half]) for half in np.split(order, 2)]
        for rows, labels, order in zip((x, y), (labels_x, labels_y), shuffles(x, y))
    )
    costs = [mixture_squared(rbf(0.002), *u, *v) for u, v in [(a, b2), (b, a2), (a, a2), (b, b2)]]
    for labels in (labels_y, list(labels_y)):
        found = loss(x, y, labels_x, labels, kernel=kwnb.RBF(0.002), generator=seeded())
        assert abs(found - np.dot(costs, [1, 1, -1, -1]) / 2) < 1e-10


def test_large_populations_give_the_labelled_estimate():
    rng, kernel = seeded(), kwnb.RBF(0.1)
    a, b = (torch.multinomial(torch.tensor(p), 4000, True, generator=rng) for p in ([1.0, 1], [3.0, 1]))
    x, y = (s * torch.randn(4000, 3, generator=rng) + 4 * k[:, None] for s, k in [(1, a), (1.6, b)])
    expected = kwnb.estimate(x, y, a, b, kernel=kernel).squared
    assert loss(x, y, a, b, kernel=kernel, generator=rng).item() == pytest.approx(expected, rel=0.1)


def test_the_plan_tells_populations_apart_by_their_spread_alone():
    rng, labels = seeded(), torch.arange(512) % 2
    x, y = (torch.randn(512, 3, generator=rng) * (1 + 2 * k[:, None]) for k in (labels, 1 - labels))
    values = [loss(x, y, labels, labels, kernel=kwnb.Linear(), generator=rng) for _ in range(10)]
    assert max(map(abs, values)) < 2  # the wrong plan costs 12, between the batches or within one


def independent(shares, n_x=64, n_y=64):
    return lambda rng: [rng.choice(len(shares), n, p=np.divide(shares, sum(shares))) for n in (n_x, n_y)]


DESIGNS = {  # how the labels are drawn, and how far apart the classes lie
    "four classes": (independent([1] * 4, 128, 128), 3),
    "unequal, rare and absent": (independent([90, 8, 1, 1]), 3),
    "more classes than rows": (independent([1] * 200), 3),
    "overlapping, in odd sizes": (independent([3, 2, 1], 33, 50), 0.7),
    "separating nothing": (independent([1] * 5), 0),
    "eight rows": (independent([1] * 5, 8, 8), 3),
    "the same labels": (lambda rng: [rng.integers(20, size=64)] * 2, 3),
    "balanced samplers": (lambda rng: [rng.permutation(n) % 4 for n in (32, 64)], 3),
}


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_a_perfect_models_loss_and_gradient_are_0_on_average(design):
    (draw, separation), rng, generator, found = DESIGNS[design], np.random.default_rng(0), seeded(), []
    centres = separation * torch.randn(200, 4, generator=generator)
    for _ in range(200):
        (a, b), scales = draw(rng), torch.ones(2, requires_grad=True)
        noise_x, noise_y = (torch.randn(len(k), 4, generator=generator) for k in (a, b))
        value = loss(
            scales[0] * centres[a] + scales[1] * noise_x, centres[b] + noise_y, a, b, generator=generator
        )
        found.append([value.item(), *torch.autograd.grad(value, scales)[0].tolist()])
    assert_0_on_average(found, 0.04)


@pytest.mark.parametrize("fault", ["proportions", "labels that separate nothing", "no labels"])
def test_it_sees_a_model_whose_populations_are_wrong(fault):
    rng = seeded()
    a, b, other = torch.randint(2, (3, 1024), generator=rng)
    a = a * other if fault == "proportions" else a
    x, y = (torch.randn(1024, 3, generator=rng) + 5 * k[:, None] for k in (a, b))
    labels = {"proportions": a, "no labels": None}.get(fault, other)
    assert loss(x, y, labels, b, generator=rng) > 0.3


@pytest.mark.slow
@pytest.mark.parametrize("shared", [False, True], ids=["own labels", "the data's labels"])
@pytest.mark.parametrize("shares", [[1] * 4, [6, 3, 1], [1] * 12], ids=["equal", "unequal", "many"])
def test_it_trains_a_wrong_model_to_the_right_answer(shares, shared):
    rng, k = seeded(), len(shares)
    centres, p = 3 * torch.randn(k, 4, generator=rng), torch.tensor(shares, dtype=torch.float)
    means = (centres + 1.5 * torch.randn(k, 4, generator=rng) + 1).requires_grad_()
    spread = torch.tensor(0.3, requires_grad=True)

    def objective():
        a, b = torch.multinomial(p.expand(2, -1), 128, True, generator=rng)
        a, (noise, real) = b if shared else a, torch.randn(2, 128, 4, generator=rng)
        return loss(means[a] + spread * noise, centres[b] + real, a, b, generator=rng)

    descend(objective, {means: 0.15, spread: 0.03}, 250)
    errors = torch.cdist(means.detach(), centres).numpy()
    assert errors[linear_sum_assignment(errors)].max() < 0.5 and abs(spread - 1) < 0.1


@pytest.mark.parametrize("n, n_classes", [(1024, 60), (128, 1000)])
def test_the_graph_holds_only_the_plans_entries(n, n_classes):
    x, y = batches(n, n, dtype=torch.float32)
    labels, saved = torch.randint(n_classes, (2, n), generator=seeded()), []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: saved.append(t.numel()) or t.detach(), lambda t: t
    ):
        loss(x.requires_grad_(), y, *labels, generator=seeded())
    # All pairs of classes would need n² values for each of several steps.
    assert len(saved) < 300 and sum(saved) < 3 * n**2


@pytest.mark.parametrize("n_x, n_y", [(64, 64), (65, 127), (333, 64), (95, 95)])
@pytest.mark.parametrize("n_classes", [1, 3, 40])
def test_a_gradient_reaches_every_row(n_x, n_y, n_classes):
    labels = (np.arange(n) ** 2 % n_classes for n in (n_x, n_y))
    _, *gradients = with_gradients(*batches(n_x, n_y), *labels, kernel=kwnb.RBF(0.05), block_size=8)
    assert all(gradient.any(dim=1).all() for gradient in gradients)


def test_vmap_is_refused_plainly():
    x, y = batches(8, 8)
    with pytest.raises(RuntimeError, match="solves plans on the host"):
        torch.vmap(lambda rows: loss(rows, y, [0, 1] * 4, [0, 1] * 4), randomness="same")(x[None])
