"""Conditional densities and Bayes' rule, against exact answers and approximate Bayesian computation (ABC).

The simulators and their exact posteriors are those of the tests, in `tests/simulators.py`.
"""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import cross_val_predict

from tests.simulators import PROBLEMS, by_kernel_bayes, circle_errors, problem_errors, repeated_errors

from .common import show, size, trials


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
    """Keep this share of the draws, weight them by distance, and remove their local linear trend.

    An observation of over 8 values is first summarised by regression.
    """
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


def summarised(errors, ratios, gaps):
    """The gap is the largest one between the estimated and the true distribution function."""
    return {"error of the mean": np.median(errors), "ratio of SDs": np.median(ratios), "gap": gaps.mean()}


def posteriors():
    """Each seed gives new simulations, and ten observations from the prior.

    ABC keeps 3%, 10% or 30% of the draws, whichever gives the least mean gap for that simulator.
    """
    methods, rows = [by_kernel_bayes, *(partial(by_abc, share=share) for share in (0.03, 0.1, 0.3))], {}
    for name in size(PROBLEMS, ["2 clusters", "a decay of 20 values"]):
        problem = size(PROBLEMS[name], PROBLEMS[name]._replace(n=200))
        by_seed = [problem_errors(problem, seed, methods, size(10, 1)) for seed in trials(5)]
        ours, *theirs = (summarised(*errors) for errors in np.concatenate(by_seed, axis=2))
        rows[name, "kwnb"] = ours
        rows[name, "ABC"] = min(theirs, key=lambda figures: figures["gap"])
    show("Posteriors", rows, digits=2)


def observations():
    """The mean of a normal distribution with unit noise, under the prior N(0, 2²)."""
    rows = {}
    for m, n in size([(3, 2000), (30, 2000), (30, 20_000)], [(3, 200)]):
        errors = np.abs([repeated_errors(seed, m, n)[0] for seed in trials(20)])
        rows[f"{m} observations, {n:,} simulations"] = {"median": np.median(errors), "worst": errors.max()}
    show("Error of the posterior mean, in true SDs", rows, digits=2)


def circle():
    """The density of y given x, from 50 draws with SD 0.2 around each of 50 centres on the unit circle."""
    errors = pd.DataFrame([circle_errors(seed) for seed in trials(20)], columns=["x = 0", "x = 0.6", "x = 1"])
    show("Total variation distance from the true density", errors.agg(["median", "max"]))


PARTS = [posteriors, observations, circle]
