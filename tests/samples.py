"""Small inputs that several test modules use."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from oracles import random_cov

from kwnb import RBF, Gaussian, Laplace, Linear, Mixture, Polynomial

REFERENCE = json.loads(Path(__file__).with_name("reference_values.json").read_text())
REFERENCE_KERNELS = {
    "RBF(1)": RBF(1),
    "RBF(0.1)": RBF(0.1),
    "Laplace(0.5)": Laplace(0.5),
    "Polynomial(2, 0.5, 1)": Polynomial(2, 0.5, 1),
    "Linear()": Linear(),
}


def clustered(rng, n=120, dimension=2, size=3):
    """Labelled points in clusters of unequal size and shape."""
    labels = rng.choice(size, n, p=rng.dirichlet(np.full(size, 8)))
    centres, widths = rng.normal(size=(size, dimension)), rng.uniform(0.2, 0.8, (size, dimension))
    return centres[labels] + widths[labels] * rng.normal(size=(n, dimension)), labels


def random_mixture(rng, kernel, n=120, dimension=2, size=3, **options):
    return Mixture.from_samples(*clustered(rng, n, dimension, size), kernel=kernel, **options)


def random_gaussian(rng, dimension, rank=None):
    return Gaussian(rng.normal(size=dimension), random_cov(rng, dimension, rank))


def parameters(mixture):
    """Means, covariances and weights, as POT takes them."""
    parts = mixture.components
    return np.array([g.mean for g in parts]), np.array([g.cov for g in parts]), mixture.weights.copy()


def orders(rng, n):
    """A mixed table with gaps, in which the weight and the means of payment follow the price."""
    z = rng.normal(size=(n, 3))
    table = pd.DataFrame(
        {
            "price": np.exp(3 + z[:, 0]),
            "weight": 5 + z[:, 0] + 0.4 * z[:, 1],
            "paid by": np.where(z[:, 0] + 0.5 * z[:, 2] > 0, "card", rng.choice(["cash", "app"], n)),
            "store": pd.Categorical(rng.integers(10, 16, n)),
            "gift": rng.random(n) < 0.2,
        }
    )
    return table.assign(**{key: table[key].mask(rng.random(n) < 0.03) for key in ("weight", "paid by")})
