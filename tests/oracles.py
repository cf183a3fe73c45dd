"""Slow, plain versions of what kwnb computes. They share no code with it."""

import numpy as np
import ot
from scipy.linalg import sqrtm, svdvals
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
