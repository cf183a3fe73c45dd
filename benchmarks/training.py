"""Training with `kwnb.torch.loss`, beside MMD, and beside GeomLoss's losses where that is installed.

Each loss gets six runs to choose its settings, on a seed and on images of their own. A figure is then the
mean over five new seeds, with its standard deviation.
"""

import time
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
import torch
from scipy import ndimage
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from torch import nn

import kwnb
import kwnb.torch

from . import data
from .common import size, trials

TUNING_SEED = 100


@contextmanager
def without_subnormals():
    """Subnormal numbers would slow the Sinkhorn loss."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@contextmanager
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def mmd(x, y, gammas):
    """Unbiased MMD², under the sum of these RBF kernels."""

    def total(a, b):
        squared = a.square().sum(1)[:, None] + b.square().sum(1) - 2 * a @ b.T
        # The clamp avoids subnormal numbers, which are slow.
        return sum(torch.exp((-gamma * squared).clamp(-50, 0)).sum() for gamma in gammas)

    within = sum((total(z, z) - len(z) * len(gammas)) / (len(z) * (len(z) - 1)) for z in (x, y))
    return within - 2 * total(x, y) / (len(x) * len(y))


def samples_loss(x, y, **settings):
    from geomloss import SamplesLoss

    return SamplesLoss(backend="tensorized", **settings)(x, y)


def sinkhorn(x, y, gamma, setting):
    p, blur = setting  # the blur is a fraction of the median distance
    return samples_loss(x, y, loss="sinkhorn", p=p, blur=blur / gamma**0.5)


# Each takes the two batches, the median heuristic's gamma and one of its settings. The first is its default.
LOSSES = {
    "kwnb": (lambda x, y, gamma, _: kwnb.torch.loss(x, y), [None]),
    "MMD": (lambda x, y, gamma, k: mmd(x, y, [k * gamma]), [1, 2, 4, 16]),
    "MMD, four widths": (
        lambda x, y, gamma, k: mmd(x, y, [k * gamma * step for step in (1 / 4, 1, 4, 16)]),
        [1, 1 / 4, 4, 16],
    ),
}
if find_spec("geomloss"):
    LOSSES["energy"] = lambda x, y, gamma, _: samples_loss(x, y, loss="energy"), [None]
    LOSSES["Sinkhorn"] = sinkhorn, [(2, 0.02), (2, 0.15), (2, 0.4), (1, 0.02)]


def tuned(score, settings, rates):
    """The best of six runs: each setting at the first rate, and then further rates at the best setting."""
    settings, rates = size((settings, rates), (settings[:1], rates[:2]))
    scores = {(setting, rates[0]): score(setting, rates[0]) for setting in settings}
    best = min(scores, key=scores.get)[0]
    scores |= {(best, rate): score(best, rate) for rate in rates[1 : 7 - len(settings)]}
    print("    tried", {key: round(float(value), 3) for key, value in scores.items()}, flush=True)
    return min(scores, key=scores.get)


def report(name, setting, runs):
    cells = [f"{column.mean():.3f} ± {column.std():.3f}" for _, column in pd.DataFrame(runs).items()]
    print("| " + " | ".join([name, str(setting), *cells]) + " |", flush=True)


def batch(rows, n):
    return rows[torch.randperm(len(rows))[:n]]


def generated(train, criterion, rate, seed, steps):
    """Train a generator. Return 2,000 of its images, and the seconds of processor time that it took."""
    torch.manual_seed(seed)
    layers = nn.Linear(16, 128), nn.ReLU(), nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, train.shape[1])
    model, start = nn.Sequential(*layers, nn.Sigmoid()), time.process_time()
    optimizer = torch.optim.Adam(model.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        criterion(model(torch.randn(256, 16)), batch(train, 256)).backward()
        optimizer.step()
        schedule.step()
    return model(torch.randn(2000, 16)).detach().numpy(), time.process_time() - start


def judged(images, real):
    """How often a forest and the nearest neighbour tell images from real ones, and their relative spread."""
    # The digits have 17 grey levels, and any other value would give an image away.
    both = np.round(16 * np.concatenate([images[: len(real)], real]))
    is_real = np.arange(len(both)) >= len(real)
    forest = RandomForestClassifier(size(100, 5), oob_score=True, random_state=0).fit(both, is_real)
    distances = cdist(both, both, "sqeuclidean") + np.diag(np.full(len(both), np.inf))
    nearest = np.mean(is_real[distances.argmin(axis=1)] == is_real)
    return forest.oob_score_, nearest, np.sqrt(images.var(axis=0).sum() / real.var(axis=0).sum())


@without_subnormals()
@one_thread()
def generators(train, validation, test, steps):
    gamma = kwnb.RBF.from_data(train).gamma

    def run(function, seed, real, length, setting, rate):
        criterion = lambda x, y: function(x, y, gamma, setting)  # noqa: E731
        images, seconds = generated(torch.tensor(train), criterion, rate, seed, length)
        return *judged(images, real), seconds

    def score(function, *chosen):
        return np.mean(run(function, TUNING_SEED, validation, steps, *chosen)[:2])

    print("| Loss | Setting, rate | Forest | Nearest neighbour | Spread | Seconds |")
    for name, (function, settings) in LOSSES.items():
        chosen = tuned(partial(score, function), settings, [5e-3, 1e-2, 2.5e-3, 2e-2, 1.2e-3, 7e-3])
        report(name, chosen, [run(function, seed, test, steps, *chosen) for seed in trials(5)])
        if name == "MMD":  # so that it gets as much time as kwnb
            runs = [run(function, seed, test, 3 * steps, *chosen) for seed in trials(5)]
            report("the same, three times the steps", chosen, runs)


def shuffled_digits():
    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(images))
    return (images[order] / 16).astype(np.float32), labels[order]


def digits():
    """The digits are scikit-learn's (Alpaydin and Kaynak)."""
    generators(*np.split(shuffled_digits()[0], [900, 1350]), steps=size(800, 2))


def fashion():
    generators(*np.split(data.fashion(), size([8000, 9000], [260, 280])), steps=size(600, 2))


def adapted(source, labels, target, penalty, seed):
    """Train a classifier on the source, with a penalty between the two domains' features."""
    torch.manual_seed(seed)
    encoder, head = (
        nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 32), nn.ReLU()),
        nn.Linear(32, 10),
    )
    optimizer = torch.optim.Adam([*encoder.parameters(), *head.parameters()], 3e-3, fused=True)
    for step in range(size(400, 2)):
        rows = batch(torch.arange(len(source)), 128)
        x, y = encoder(source[rows]), encoder(batch(target, 128))
        gamma = 1 / max(torch.pdist(y.detach()).median().item() ** 2, 1e-12)
        optimizer.zero_grad()
        (
            nn.functional.cross_entropy(head(x), labels[rows]) + min(step / 200, 1) * penalty(x, y, gamma)
        ).backward()
        optimizer.step()
    return lambda images: head(encoder(images)).argmax(1)


@without_subnormals()
@one_thread()
def adaptation():
    """The target is other digits, turned by 25 degrees.

    Its labels serve only to score, and to tune the penalty's weight, which a real case could not do.
    """
    images, labels = shuffled_digits()
    turned = ndimage.rotate(images.reshape(-1, 8, 8), 25, axes=(1, 2), reshape=False, order=1).reshape(-1, 64)
    images, turned, labels = map(torch.tensor, (images, turned, labels))
    validation, test = slice(800, 1300), slice(1300, None)

    def accuracy(function, seed, rows, setting, weight):
        penalty = lambda *batches: weight * function(*batches, setting)  # noqa: E731
        predict = adapted(images[:800], labels[:800], turned[800:], penalty, seed)
        return (predict(turned[rows]) == labels[rows]).float().mean().item()

    def error(function, setting, weight):
        return 1 - accuracy(function, TUNING_SEED, validation, setting, weight)

    print("| Penalty | Setting, weight | Accuracy on the target |")
    report("none", "", [[accuracy(lambda *_: 0, seed, test, None, 0)] for seed in trials(5)])
    for name, (function, settings) in LOSSES.items():
        # The losses have different units, so the six runs all go to the weight, in a range around its best.
        weights = np.array([0.1, 0.3, 1, 3, 10, 30]) * {"kwnb": 1, "Sinkhorn": 0.1}.get(name, 10)
        chosen = tuned(partial(error, function), settings[:1], weights.tolist())
        report(name, chosen, [[accuracy(function, seed, test, *chosen)] for seed in trials(5)])


PARTS = [digits, fashion, adaptation]
