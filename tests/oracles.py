"""Slow, plain versions of what kwnb computes. They share no code with it."""

from itertools import product

import numpy as np
import ot
from scipy.linalg import sqrtm, svdvals
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from sklearn.datasets import make_circles, make_moons


def rbf(gamma):
    return lambda X, Y: np.exp(-gamma * cdist(X, Y, "sqeuclidean"))


def rbf_by_product(gamma):
    def kernel(X, Y):
        return np.exp(-gamma * ((X**2).sum(1)[:, None] + (Y**2).sum(1) - 2 * X @ Y.T))

    return kernel


def centred(K):
    return (K - K.mean(0) - K.mean(1)[:, None] + K.mean()) / np.sqrt(K.size)


def gaussian_squared(k, X, Y):
    """KW₂² from the three Gram matrices and the singular values of the centred cross one."""
    K00, K11, K01 = k(X, X), k(Y, Y), k(X, Y)
    means = K00.mean() + K11.mean() - 2 * K01.mean()
    traces = K00.diagonal().mean() - K00.mean() + K11.diagonal().mean() - K11.mean()
    return means + traces - 2 * svdvals(centred(K01)).sum()


def equation_13(k, X, Y):
    """KW₂² as the paper prints it, with centring matrices and a matrix square root."""
    K00, K11, K01 = k(X, X), k(Y, Y), k(X, Y)
    H0, H1 = ((np.eye(n) - 1 / n) / n for n in K01.shape)
    root = sqrtm(K01 @ H1 @ K01.T @ H0)
    means = K00.mean() + K11.mean() - 2 * K01.mean()
    return means + np.trace(H0 @ K00) + np.trace(H1 @ K11) - 2 * np.trace(root).real


def mixture_squared(k, X, labels_x, Y, labels_y, pair=gaussian_squared):
    (names_x, p), (names_y, q) = (np.unique(labels, return_counts=True) for labels in (labels_x, labels_y))
    cost = np.array([[pair(k, X[labels_x == i], Y[labels_y == j]) for j in names_y] for i in names_x])
    return ot.emd2(p / p.sum(), q / q.sum(), cost)


def bures_squared(mean0, cov0, mean1, cov1):
    """Eq. 7."""
    root = matrix_root(cov0)
    return ((mean0 - mean1) ** 2).sum() + np.trace(cov0 + cov1 - 2 * matrix_root(root @ cov1 @ root))


def matrix_root(S):
    values, vectors = np.linalg.eigh(S)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T


def transport_matrix(cov0, cov1):
    root = matrix_root(cov0)
    return np.linalg.inv(root) @ matrix_root(root @ cov1 @ root) @ np.linalg.inv(root)


def equation_22(mean0, cov0, mean1, cov1, epsilon):
    d, root = len(mean0), matrix_root(cov0)
    M = np.eye(d) + matrix_root(np.eye(d) + 16 / epsilon**2 * root @ cov1 @ root)
    B = epsilon / 2 * (np.trace(M) - np.linalg.slogdet(M)[1] + d * np.log(2) - 2 * d)
    return ((mean0 - mean1) ** 2).sum() + np.trace(cov0 + cov1) - B


def equation_26(mean0, cov0, mean1, cov1, epsilon):
    d, variance = len(mean0), epsilon / 2
    D = sqrtm(4 * cov0 @ cov1 + variance**2 * np.eye(d)).real
    F = (
        np.trace(D)
        - d * variance * (1 - np.log(2 * variance))
        - variance * np.linalg.slogdet(D + variance * np.eye(d))[1]
    )
    return ((mean0 - mean1) ** 2).sum() + np.trace(cov0 + cov1) - F


def entropic_on_grid(mean0, variance0, mean1, variance1, epsilon):
    """The entropic cost between two Gaussians on the line, by Sinkhorn's iteration on a grid."""
    z = np.linspace(-7, 7, 200)
    p = np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum()
    K = np.exp(
        -(np.subtract.outer(mean0 + np.sqrt(variance0) * z, mean1 + np.sqrt(variance1) * z) ** 2) / epsilon
    )
    u = v = np.ones_like(z)
    for _ in range(3000):
        u = 1 / (K @ (p * v))
        v = 1 / (K.T @ (p * u))
    return epsilon * p @ np.log(u * v)


def multimarginal_on_the_line(mixtures, shares):
    """The least barycenter objective of 1-D mixtures, over every tuple of their components."""
    tuples = list(product(*(range(len(m.names)) for m in mixtures)))
    spots = [np.array([[g.mean.item(), np.sqrt(g.cov.item())] for g in m.components]) for m in mixtures]
    members = np.array([[spot[k] for spot, k in zip(spots, indices)] for indices in tuples])
    costs = ((members - (shares @ members)[:, None]) ** 2).sum(axis=2) @ shares
    margins = [
        [indices[i] == k for indices in tuples] for i, spot in enumerate(spots) for k in range(len(spot))
    ]
    return linprog(costs, A_eq=margins, b_eq=np.concatenate([m.weights for m in mixtures])).fun


def quadratic_features(X, gamma=1.0, coef0=1.0):
    """Explicit features of (gamma x·y + coef0)²."""
    lifted = np.column_stack([np.sqrt(gamma) * X, np.full(len(X), np.sqrt(coef0))])
    return np.einsum("ni,nj->nij", lifted, lifted).reshape(len(X), -1)


def moments(X):
    return X.mean(0), np.atleast_2d(np.cov(X.T, bias=True))


def random_cov(rng, dimension, rank=None):
    factor = rng.normal(size=(dimension, rank or 2 * dimension))
    return factor @ factor.T / factor.shape[1]


def moons_and_circles(n):
    return (
        *make_moons(n, noise=0.08, random_state=0),
        *make_circles(n, noise=0.08, factor=0.5, random_state=1),
    )
