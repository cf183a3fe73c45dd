"""The manual's accuracy figures for embeddings. From tests/, run `python -m bench.embedding_accuracy`."""

import argparse
import warnings
from functools import partial

import numpy as np
from simulators import (
    HARD_CASES,
    NORMAL_CASES,
    PROBLEMS,
    by_kernel_bayes,
    circle_errors,
    normal_errors,
    problem_errors,
)

from .embedding_baseline import by_abc


def watched(errors_of, seed):
    """The errors, and whether kwnb warned."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return *errors_of(seed), bool(caught)


def compare_with_abc(problem, seeds):
    """One row of the table. ABC gets whichever share of the draws turns out best for this problem."""
    methods = [by_kernel_bayes, *(partial(by_abc, share=share) for share in (0.03, 0.1, 0.3))]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ours, *theirs = np.concatenate([problem_errors(problem, seed, methods, 10) for seed in seeds], axis=2)
    cells = [
        f"{np.median(means):.2f} | {np.median(ratios):.2f} ({np.quantile(ratios, 0.05):.2f} to "
        f"{np.quantile(ratios, 0.95):.2f}) | {gaps.mean():.2f}"
        for means, ratios, gaps in (ours, min(theirs, key=lambda errors: errors[2].mean()))
    ]
    return " | ".join([*cells, str(len(caught))])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)

    errors = np.array([circle_errors(seed) for seed in seeds])
    print("| Circle, total variation | x = 0 | x = 0.6 | x = 1 |\n|---|---|---|---|")
    for name, summary in (("median", np.median), ("worst", np.max)):
        print(f"| {name} | " + " | ".join(f"{value:.3f}" for value in summary(errors, axis=0)) + " |")

    print("\n| Normal example | importance: mean | SD | fukumizu: mean | SD |\n|---|---|---|---|---|")
    for name, case in NORMAL_CASES.items():
        cells = []
        for method in ("importance", "fukumizu"):
            mean, sd = np.median([normal_errors(seed, method, **case) for seed in seeds], axis=0)
            cells += [f"{mean:.3f}", f"{sd:.1%}"]
        print(f"| {name} | " + " | ".join(cells) + " |")

    print("\n| Case | mean: median | worst | variance: median | range | warned |\n|---|---|---|---|---|---|")
    for name, errors_of in HARD_CASES.items():
        means, ratios, warned = np.array([watched(errors_of, seed) for seed in seeds]).T
        print(
            f"| {name} | {np.median(abs(means)):.2f} | {abs(means).max():.2f} | {np.median(ratios):.2f} | "
            f"{ratios.min():.2f} to {ratios.max():.2f} | {warned.sum():.0f} |"
        )

    print("\n| Simulator | mean | SD | gap | ABC: mean | SD | gap | warnings |\n" + "|---" * 8 + "|")
    for name, problem in PROBLEMS.items():
        print(f"| {name} | {compare_with_abc(problem, seeds[:5])} |", flush=True)
