"""What a user would do without kwnb: approximate Bayesian computation on the nearest simulations."""

import numpy as np
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import cross_val_predict


def regression_summaries(theta, y):
    """Ridge estimates of θ and θ², from the values and their second-order statistics."""

    def features(rows):
        steps, centred = np.diff(rows), rows - rows.mean(axis=1, keepdims=True)
        memory = (centred[:, 1:] * centred[:, :-1]).mean(axis=1) / (centred.var(axis=1) + 1e-9)
        return np.column_stack([np.log(rows.std(axis=1) + 1e-3), np.log(steps.std(axis=1) + 1e-3), memory])

    def design(rows):
        # The three statistics get as much weight as all the values, so that the penalty spares them.
        return np.hstack([rows / y.std(), features(rows) / features(y).std(axis=0) * y.shape[1] ** 0.5])

    targets = np.hstack([theta, (theta - theta.mean(axis=0)) ** 2])
    fit = RidgeCV(np.logspace(-6, 5, 23), alpha_per_target=True).fit(design(y), targets)
    held_out = cross_val_predict(Ridge(fit.alpha_), design(y), targets, cv=10)
    useful = ((held_out - targets) ** 2).mean(axis=0) < 0.95 * targets.var(axis=0)
    useful[0] |= not useful.any()
    return held_out[:, useful], lambda seen: fit.predict(design(seen[None]))[0, useful]


def by_abc(theta, y, share):
    """Keep this share of the draws, weight them by distance, and remove their local linear trend."""
    summaries, summarise = regression_summaries(theta, y) if y.shape[1] > 8 else (y, lambda seen: seen)

    def infer(seen):
        offsets = (summaries - summarise(seen)) / summaries.std(axis=0)
        distances = np.linalg.norm(offsets, axis=1)
        *near, edge = np.argsort(distances)[: int(share * len(y)) + 1]
        weights = 1 - (distances[near] / distances[edge]) ** 2
        design, root = np.column_stack([np.ones(len(near)), offsets[near]]), np.sqrt(weights)[:, None]
        slopes = np.linalg.lstsq(root * design, root * theta[near], rcond=None)[0][1:]
        points = (theta[near] - offsets[near] @ slopes).clip(theta.min(axis=0), theta.max(axis=0))
        weights /= weights.sum()
        return points, weights, np.sqrt(weights @ (points - weights @ points) ** 2)

    return infer
