"""What the guides say of their own examples. This runs in a guide's kernel, after its last cell.

A function here is named after its guide, and its arguments are that guide's variables.
"""

import inspect

import numpy as np
from pytest import approx

import kwnb


def check(guide, variables):
    claims = globals()[guide.lstrip("0123456789_")]
    claims(*(variables[name] for name in inspect.signature(claims).parameters))


def index(result, by_chance, changed, unchanged, test, study):
    cost = result.to_frame().set_index(["source", "target"])["cost"]
    assert cost["core", "core"] > 2 * max(cost["arc", "arc"], cost["streak", "streak"])
    assert result.plan[2, 0] == approx((170 - 100) / 400)
    assert by_chance < 0.7 * result.distance
    assert unchanged.squared < 0 < unchanged.interval()[1] < changed.interval()[0]
    assert test.pvalue < 0.05
    assert list(test.by_component.query("pvalue < 0.05").index) == ["core"]
    assert list(test.by_component.query("share_pvalue < 0.05").index) == ["arc", "streak"]
    assert study.pvalue < 0.05 and study.by_population["effect"].idxmax() == "B cells"


def gaussians(narrow, wide, by_grains, a, b, location, shape, result, journeys, moved, fitted, by_hand):
    assert kwnb.distance(narrow, wide) == approx(5) and abs(by_grains - 5) < 0.05
    assert result.squared == approx(location + shape)
    for t in (0.1, 0.5, 0.8):
        legs = [kwnb.distance(end, result.interpolate(t)) for end in (a, b)]
        assert legs == approx([t * result.distance, (1 - t) * result.distance])
    assert journeys.mean() == approx(result.squared, rel=0.02) and np.cov(moved.T) == approx(b.cov, rel=0.03)
    assert kwnb.transport(*fitted).squared == approx(by_hand)


def rkhs(ring, cross, compare, by_features, by_kernel, kernel, a, b, gammas, different, same, exact, large):
    assert compare(ring, cross, kwnb.Linear()).distance < 1e-12
    assert by_kernel == approx(by_features) and by_features > 0.5
    assert 0 < kwnb.mmd(a, b) < kwnb.distance(a, b) < np.sqrt(2)
    quadratic = compare(ring, cross, kwnb.Polynomial(2, 1, 1))
    assert kwnb.mmd(quadratic.a, quadratic.b) < 1e-5
    assert np.all(np.diff(same) > 0) and np.all(different > same)
    assert 0.3 < gammas[np.argmax(different - same)] < 10  # the gap is widest in the middle
    for tol in (1e-1, 1e-2, 1e-4, 1e-6):
        low, high = compare(ring, cross, kernel, tol).bounds
        assert low <= exact <= high
    smooth, sharp = (
        kwnb.Gaussian.from_samples(ring, kernel=k, tol=1e-4) for k in (kernel, kwnb.Laplace(0.5))
    )
    assert sharp.rank > 4 * smooth.rank
    assert all(side.components[0].rank < 100 for side in (large.a, large.b))


def mixtures(a, b, result, ordinary, X, moon, in_feature_space, pooled, found, correct):
    assert np.allclose(result.plan, [[0.3, 0], [0.3, 0.4]])
    assert result.to_frame()["contribution"].sum() == approx(result.squared)
    travelled = [b.components[j].mean[0] - a.components[i].mean[0] for i, j in np.argwhere(result.plan)]
    assert travelled == approx([0.4, 0.2, 0.4])
    assert np.allclose(result.with_weights(b=[0.3, 0.7]).plan, np.diag([0.3, 0.7]))
    assert round(result.squared / ordinary, 2) == 1.07
    assert kwnb.distance(result.interpolate(0.2), result.interpolate(0.7)) == approx(0.5 * result.distance)

    moons, circles = in_feature_space.a, in_feature_space.b
    assert np.count_nonzero(in_feature_space.plan) == 2
    assert np.count_nonzero(in_feature_space.with_weights(a=[0.7, 0.3]).plan) == 3
    halfway = in_feature_space.interpolate(0.5)
    assert np.allclose(halfway.mean_function(X), (moons.mean_function(X) + circles.mean_function(X)) / 2)
    assert kwnb.mmd(moons, circles) < pooled < in_feature_space.distance < np.sqrt(2)
    assert max(np.mean(found == moon), np.mean(found != moon)) > 0.98 and correct > 0.7


def entropic(a, b, in_feature_space, entropic, debiased, blurred, truth, padded, equation_31, corrected):
    assert kwnb.transport(a, a, epsilon=1).squared > 0.5
    assert np.isclose(kwnb.sinkhorn_divergence(a, a, epsilon=1), 0)
    for pair in ((a, b), in_feature_space):
        assert np.isclose(kwnb.sinkhorn_divergence(*pair, epsilon=1e-9), kwnb.distance(*pair) ** 2)
        assert np.isclose(kwnb.sinkhorn_divergence(*pair, epsilon=1e9), kwnb.mmd(*pair) ** 2)
    assert np.allclose([entropic.cov[0, 0], debiased.cov[0, 0]], [4 - 3 / 2, 4])
    assert np.allclose(blurred.plan, np.outer(blurred.a.weights, blurred.b.weights), atol=1e-3)
    for dimension in (1, 10, 100):
        ours = kwnb.transport(padded(0, 1, dimension), padded(1, 0.25, dimension), epsilon=0.5).squared
        assert np.isclose(ours, truth) and equation_31(dimension, 0.5) > truth + 0.3
    assert np.isclose(corrected, truth)


def experiments(pairs, tables, misfit, studies, bias, direct, compressed):
    assert all(np.all(tables[1, pair] < tables[10, pair]) and tables[10, pair].max() < 2 for pair in pairs)
    assert misfit(power=1) < 0.001 and misfit(power=0.5) > 0.005
    for study in studies.values():
        table = study.to_frame()
        assert table["std"][800] < table["std"][200] and abs(table["bias"]).max() < 0.03 * study.distance
    assert bias[50] > bias[200] > 0.3
    assert abs(direct.distances - compressed.distances).max() < 1e-5


def embeddings(embedding, grid, true, model, truth, middle, marginal, joint, expected, x, y, shuffled):
    def overlap(found, density):
        return np.minimum(found.density().pdf(grid), density).sum() * (grid[1] - grid[0])

    assert overlap(embedding, true) > 0.9
    assert min(overlap(model.given(at), truth(grid, at)) for at in (-0.9, -0.5, 0, 0.5, 0.9)) > 0.85
    assert middle.weights.min() < 0
    assert abs(middle.mean[0]) < 0.15 and abs(middle.expectation(np.abs)[0] - 1) < 0.05
    assert overlap(marginal, expected) > 0.9 and abs(joint.mean[0] - 1) < 0.02
    assert abs(np.corrcoef(x, y)[0, 1]) < 0.02 and kwnb.CrossCovariance(x, y).hsic > 10 * shuffled


def bayes(prior, likelihood, exact_moments, positive, expected, posterior, sds):
    def assert_near(found, mean, sd, in_mean, in_sd):
        assert abs(found.mean[0] - mean) < in_mean * sd and abs(np.sqrt(found.cov[0, 0]) / sd - 1) < in_sd

    for method in ("importance", "fukumizu"):
        for reading in (20, 25, 30):
            found = kwnb.kernel_bayes(prior, likelihood, reading, method=method)
            assert_near(found, *exact_moments(25, 4, reading), 0.2, 0.15)
    belief, moments = prior, (25, 4)
    for reading in (30, 27, 29):
        belief, moments = kwnb.kernel_bayes(belief, likelihood, reading), exact_moments(*moments, reading)
        assert_near(belief, *moments, 0.25, 0.2)
    assert abs(positive - expected) < 0.06
    assert (abs(posterior.mean - [1.5, 0.2]) < 3 * sds).all() and (sds < [0.15, 0.025]).all()


def your_data(findings, called, apart):
    assert set(findings["population"]) == {"B cells", "NK cells"}
    assert findings["feature"].iloc[0] == "pS6" and findings["estimate"].iloc[0] == approx(1.5, abs=0.1)
    assert called.any(axis=None) and len(apart) == 15


def sample_size(clean, drifted, reference, batches, kernel, held, values, target, by_block):
    assert clean > drifted
    lows = [kwnb.estimate(reference, batch, kernel=kernel).interval()[0] for batch in batches.values()]
    assert lows[0] <= 0 < lows[1]
    assert held >= 0.95 and np.allclose(values["estimate"].mean(axis=1), target, rtol=0.15)
    assert np.all(np.diff(values["plug-in"].mean(axis=1)) < 0)
    assert by_block[1] < by_block[8] < by_block[64]


def reference(reference, later, batch, found, findings, alarms, ranking, gap, copied):
    assert found.pvalue <= 0.01 and set(findings["feature"].dropna()) == {"paid", "weight", "items"}
    assert set(findings.query("feature == 'weight'")["kind"]) == {"mean", "spread", "shape", "relation"}
    highest = batch.loc[found.by_point["score"].nlargest(8).index]
    assert (highest["weight"] > 0.7 * highest["items"]).all()  # an item weighs 0.45 kg, or 1 lb
    assert alarms == [start for start in later if start >= "2024-05-13"]
    paid = [
        start for start in alarms if reference.compare(later[start]).by_feature["adjusted"]["paid"] <= 0.05
    ]
    assert paid == [start for start in later if start >= "2024-06-10"]
    assert ranking.to_frame().index[0] == "the training rows" and gap.interval()[1] < 0
    assert copied.iloc[:100].all() and copied.iloc[100:].mean() < 0.03


def training(on_target, flows, arrived, scores):
    assert on_target(flows["kwnb", "median width"][-1]) > on_target(flows["MMD", "median width"][-1]) + 0.15
    assert arrived["RBF alone"] < 0.2 < 0.7 < arrived["default"]
    assert scores["training images"] < scores["kwnb"] < scores["MMD"]


def images(clustering, source, plans, recoloured, remaining, tests, witness):
    import ot

    linkages = clustering[["ward linkage", "average linkage"]]
    assert set(linkages.idxmax()) == {"kernel Wasserstein"} and linkages.max(axis=None) < 0.9
    assert list(clustering["nearest neighbour right"].rank()) == [1, 3, 2]

    pixels = source.reshape(-1, 3)[::500]
    for n, plan in plans.items():
        means = [np.array([g.mean for g in side.components]) for side in (plan.a, plan.b)]
        covs = [np.array([g.cov for g in side.components]) for side in (plan.a, plan.b)]
        by_pot = ot.gmm.gmm_ot_apply_map(pixels, *means, *covs, plan.a.weights, plan.b.weights, method="bary")
        assert np.allclose(recoloured[n][::500], by_pot.clip(0, 1), atol=1e-6)
    before, one, six = (found.interval() for found in remaining.values())
    assert six[1] < one[0] and one[1] < before[0]

    assert tests[1].pvalue > 0.05 > max(tests[2].pvalue, tests[3].pvalue)
    assert set(witness.index[-2:]) == {"CG", "TA"} and set(witness.index[:2]) == {"CA", "TG"}
