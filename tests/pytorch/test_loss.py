"""`kwnb.torch.loss`: its values, its gradients, and the types and devices that it takes."""

import copy
import re
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from oracles import gaussian_squared
from tensors import (
    DEVICES,
    KERNELS,
    DeepKernel,
    assert_0_on_average,
    batches,
    cauchy,
    kernel_name,
    seeded,
    shuffles,
    with_gradients,
)

import kwnb
from kwnb.torch import Loss, loss
from kwnb.torch._costs import nuclear_norms, polar_by_products, polar_by_svd


def on_the_same_blocks(cost, X, Y, m):
    """D_m by loops over the minibatches that the loss pairs, for rows that are already shuffled."""

    def mean_cost(A, B, width, offset):
        n = -(-len(A) // m)
        run = lambda Z, i, skip: np.roll(Z, -(i * len(Z) // n + skip), axis=0)[:m]  # noqa: E731
        return np.mean(
            [cost(run(A, i, 0), run(B, i, offset + k * m)) for i in range(n) for k in range(width)]
        )

    X, Y = sorted([X, Y], key=len, reverse=True)
    own = [mean_cost(Z, Z, min(-(-64 // m), len(Z) // m // 2), m) for Z in (X, Y)]
    skipped = len(X) == len(Y)
    return mean_cost(X, Y, min(2 * -(-64 // m), len(Y) // m - skipped), skipped * m) - np.mean(own)


def shuffled(x, y):
    return [rows.numpy()[order] for rows, order in zip((x, y), shuffles(x, y))]


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_values_are_those_of_the_numpy_core(kernel):
    def cost(A, B):
        return kwnb.transport(*(kwnb.Gaussian.from_samples(Z, kernel=kernel, tol=0) for Z in (A, B))).squared

    x, y = batches()
    x[:9] = x[0]  # a square root magnifies any rounding in the distance between equal rows
    expected = on_the_same_blocks(cost, *shuffled(x, y), 32)
    assert abs(loss(x, y, kernel=kernel, generator=seeded()) - expected) < 1e-10


@pytest.mark.parametrize("n_x, n_y, m", [(2, 2, 1), (17, 40, 3), (301, 33, 16), (140, 170, 70), (50, 50, 8)])
def test_values_under_a_users_kernel(n_x, n_y, m):
    x, y = batches(n_x, n_y)
    expected = on_the_same_blocks(partial(gaussian_squared, cauchy), *shuffled(x, y), m)
    assert abs(loss(x, y, kernel=cauchy, block_size=m, generator=seeded()) - expected) < 1e-10


@pytest.mark.parametrize("n_x, n_y", [(32, 32), (8, 8), (2, 3), (5, 256), (63, 64)])
def test_a_small_batch_gets_two_minibatches(n_x, n_y):
    x, y = batches(n_x, n_y)
    expected = on_the_same_blocks(partial(gaussian_squared, cauchy), *shuffled(x, y), n_x // 2)
    assert abs(loss(x, y, kernel=cauchy, generator=seeded()) - expected) < 1e-10
    for labels in [(), (np.arange(n_x) % 2, np.arange(n_y) % 3)]:
        assert with_gradients(x, y + 10, *labels)[1].sum() < 0


@pytest.mark.parametrize("n_x, n_y", [(1, 1), (1, 64), (64, 1)])
def test_a_last_batch_of_one_row_changes_nothing(n_x, n_y):
    for labels in [(), (np.arange(n_x) % 2, np.arange(n_y) % 3)]:
        assert not any(part.any() for part in with_gradients(*batches(n_x, n_y), *labels))


@pytest.mark.parametrize("n_x, n_y", [(64, 64), (65, 127), (333, 64), (95, 97)])
def test_a_gradient_reaches_every_row(n_x, n_y):
    _, *gradients = with_gradients(*batches(n_x, n_y, dtype=torch.float32))
    assert all((gradient != 0).all() for gradient in gradients)


@pytest.mark.slow
@pytest.mark.parametrize(
    "n_x, n_y, kernel, correlation",
    [(17, 43, kwnb.RBF(0.05), 0), (32, 32, None, 0), (8, 8, None, 0), (32, 32, kwnb.RBF(0.05), 0.9)],
    ids=["a given kernel", "32 rows", "8 rows", "paired rows"],
)
def test_value_and_gradient_are_0_on_average_for_one_distribution(n_x, n_y, kernel, correlation):
    """The plain distance would be far above 0, and would shrink the spread."""
    generator, found = seeded(), []
    for _ in range(500):
        spread = torch.ones((), requires_grad=True)
        x, y = (torch.randn(n, 10, generator=generator) for n in (n_x, n_y))
        x = correlation * y[:n_x] + (1 - correlation**2) ** 0.5 * x
        value = loss(spread * x, y, kernel=kernel, generator=generator)
        found.append([value.item(), torch.autograd.grad(value, spread)[0].item()])
    assert_0_on_average(found, 0.01)


def awkward_batches():
    x, y = batches(d=30, dtype=torch.float32)
    first = torch.arange(70)[:, None] == 0
    return {
        "ordinary": (x, y),
        "one feature": (x[:, 0], y[:, 0]),
        "repeated rows": (x[torch.arange(70) % 5], y[torch.arange(65) % 3]),
        "x equal to y": (x, x),
        "x collapsed": (x[:1].expand(70, -1), y),
        "y collapsed": (x, y[:1].expand(65, -1)),
        "both collapsed": (0 * x, 0 * y),
        "far from the origin": (x + 1e6, y + 1e6),
        "a far constant column": tuple(torch.cat([z, z[:, :1] * 0 + 1e12], 1) for z in (x, y)),
        "far clusters": (x + 1e4 * (x[:, :1] > 1), y + 1e4 * (y[:, :1] > 3)),
        "an outlier": (x + 1e12 * first, y),
        "tiny": (x * 1e-12, y * 1e-12),
    }


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("case", awkward_batches())
def test_single_precision_gives_the_double_precision_value_and_finite_gradients(case, labelled):
    x, y = awkward_batches()[case]
    labels = (np.arange(len(x)) % 3, np.arange(len(y)) % 4) if labelled else ()
    for kernel in [None, kwnb.RBF(0.01), kwnb.Laplace(0.1), kwnb.Matern(2.5, 8), kwnb.Linear()]:
        single, double = (
            with_gradients(x.to(t), y.to(t), *labels, kernel=kernel) for t in (x.dtype, torch.float64)
        )
        assert all(part.isfinite().all() for part in (*single, *double))
        # The loss is a difference of costs, which are at most 2 under a radial kernel.
        scale = (x.double().var(0) + y.double().var(0)).sum() if kernel == kwnb.Linear() else 1
        assert abs(single[0] - double[0]) <= 1e-5 * scale


@pytest.mark.parametrize("kernel", [None, *KERNELS], ids=repr)
def test_single_precision_gives_the_double_precision_gradient(kernel):
    x, y = batches(d=10, dtype=torch.float32)
    single, double = (with_gradients(x.to(t), y.to(t), kernel=kernel) for t in (x.dtype, torch.float64))
    assert all((a - b).norm() < 1e-3 * b.norm() for a, b in zip(single, double))


@pytest.mark.parametrize("m", [2, 32, 128])
@pytest.mark.parametrize("precision, rtol", [(torch.float32, 2e-6), (torch.float64, 1e-12)])
@pytest.mark.parametrize("polar", [polar_by_products, polar_by_svd])
def test_the_nuclear_norm_of_any_spectrum(polar, precision, rtol, m):
    rng = np.random.default_rng(m)
    spectra = np.array([np.logspace(0, -k, m) for k in (0, 3, 7, 16)] + [np.eye(m)[0], np.zeros(m)])
    U, V = np.linalg.qr(rng.normal(size=(2, len(spectra), m, m)))[0]
    for scale in (1e-60, 1, 1e60):
        matrices = torch.tensor(scale * U * spectra[:, None] @ V, requires_grad=True)
        found = nuclear_norms(matrices, precision, polar)
        np.testing.assert_allclose(found.detach(), scale * spectra.sum(axis=1), rtol=rtol)
        (gradients,) = torch.autograd.grad(found.sum(), matrices)
        assert gradients.isfinite().all()
        np.testing.assert_allclose(gradients[:2], (U @ V)[:2], atol=100 * rtol)


def test_products_in_reduced_precision_stay_stable():
    """Many training scripts let PyTorch round the factors of a float32 product to 8 or 11 bits."""
    x, y = batches(200, 200, 10, torch.float32)
    expected, before = with_gradients(x, y), torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        found = with_gradients(x, y)
    finally:
        torch.set_float32_matmul_precision(before)
    assert all((a - b).norm() < 0.1 * b.norm() for a, b in zip(found, expected))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("kernel", [None, cauchy])
def test_half_precision_and_autocast_lose_nothing(dtype, kernel):
    x, y = (100 * rows for rows in batches(dtype=dtype))  # their squares overflow in float16
    expected = with_gradients(x.float(), y.float(), kernel=kernel)
    x.requires_grad_()
    with torch.autocast("cpu", dtype):
        value = loss(x, y, kernel=kernel, generator=seeded())
    assert value.dtype == torch.float32 and value.shape == ()
    torch.testing.assert_close(value, expected[0])
    torch.testing.assert_close(torch.autograd.grad(value, x)[0], expected[1].to(dtype))


@pytest.mark.parametrize("generator", [None, seeded()], ids=["global", "on the host"])
@pytest.mark.parametrize("kernel", [None, *KERNELS, cauchy], ids=kernel_name)
def test_without_labels_no_value_leaves_the_device(kernel, generator):
    """Tensors on the meta device have no values, so any attempt to read one raises."""
    x, y = (torch.empty(n, 5, device="meta", requires_grad=True) for n in (70, 1100))
    value = loss(x, y, kernel=kernel, generator=generator)
    value.backward()
    assert value.is_meta and x.grad.is_meta and y.grad.shape == y.shape


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
@pytest.mark.parametrize("block_size", [32, 128])
def test_no_step_is_one_that_waits_for_a_gpu(dtype, block_size):
    """These have shapes that are known in advance, so the meta device lets them pass."""
    called = set()

    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            called.add(function.__name__)
            return function(*args, **kwargs or {})

    x = torch.empty(300, 5, device="meta", dtype=dtype, requires_grad=True)
    with Recorder():
        loss(x, x, block_size=block_size)
    assert "baddbmm" in called and not [name for name in called if re.search("svd|eig|nanmedian", name)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype, atol", [(torch.float32, 1e-5), (torch.float64, 1e-10)])
@pytest.mark.parametrize("labels", [(), (np.arange(70) % 3, np.arange(65) % 2)], ids=["plain", "labelled"])
def test_all_is_computed_on_the_batches_device(labels, dtype, atol, device):
    x, y = batches(dtype=dtype)
    expected = with_gradients(x, y, *labels)
    with torch.device("meta"):  # the default, which any tensor that is made carelessly would get
        found = with_gradients(x.to(device), y.to(device), *labels)
    assert {part.device.type for part in found} == {device}
    torch.testing.assert_close(found, expected, check_device=False, atol=atol, rtol=1e-3)


@pytest.mark.parametrize("labels", [(), (np.arange(70) % 3, np.arange(65) % 3)], ids=["plain", "labelled"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_overflow_shows_in_the_loss_and_raises_nothing(bad, dtype, labels):
    for side in range(2):
        pair = batches(dtype=dtype)
        pair[side][5, 1] = bad
        assert loss(*pair, *labels).isnan()


def test_a_generator_repeats_the_value_and_leaves_all_else_alone():
    x, y = batches(dtype=torch.float32)
    before = x.clone(), y.clone(), torch.get_rng_state()
    first, again, other = (loss(x, y, generator=seeded(seed)) for seed in (0, 0, 1))
    assert first == again != other
    assert all(map(torch.equal, before, (x, y, torch.get_rng_state())))


class LearntWidth(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gamma = torch.nn.Parameter(torch.tensor(0.2))

    def forward(self, a, b):
        return torch.exp(-self.gamma * torch.cdist(a, b) ** 2)


def test_the_module_holds_its_kernels_parameters():
    x, y = batches(dtype=torch.float32)
    criterion = copy.deepcopy(Loss(LearntWidth(), 8))
    value = criterion(x, y, generator=seeded())
    value.backward()
    low, middle, high = (
        Loss(kwnb.RBF(gamma), 8)(x.double(), y, generator=seeded()).item() for gamma in (0.1999, 0.2, 0.2001)
    )
    assert value.item() == pytest.approx(middle, abs=1e-5)
    assert [p.grad.item() for p in criterion.parameters()] == pytest.approx([(high - low) / 2e-4], abs=1e-3)


@pytest.mark.parametrize("wrapped", [False, True], ids=["module", "closure"])
@pytest.mark.parametrize("weights, rows", [(torch.bfloat16, torch.bfloat16), (torch.float32, torch.float64)])
def test_a_kernel_with_narrow_weights_is_computed_in_full_precision(weights, rows, wrapped):
    (x, y), narrow = batches(dtype=rows), DeepKernel().to(weights)
    wide = copy.deepcopy(narrow).double()
    expected = loss(x.double(), y.double(), kernel=wide, generator=seeded())
    with torch.autocast("cpu", torch.bfloat16):
        found = loss(x, y, kernel=(lambda a, b: narrow(a, b)) if wrapped else narrow, generator=seeded())
    (found + expected).backward()
    assert abs(found - expected) < 1e-5
    torch.testing.assert_close(
        narrow.layer.weight.grad, wide.layer.weight.grad.to(weights), atol=2e-3, rtol=0.02
    )


class OnArrays(kwnb.RBF):
    def __call__(self, X, Y=None):
        return super().__call__(X, Y) ** 2


ROWS = torch.ones(64, 3)


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        ({"x": ROWS.numpy()}, TypeError, "x must be a tensor; got ndarray"),
        ({"y": ROWS * 1j}, TypeError, "y must be a dense tensor of real numbers"),
        ({"y": ROWS.to_sparse()}, TypeError, "y must be a dense tensor"),
        ({"x": ROWS[..., None]}, ValueError, r"got \(64, 3, 1\).*x.flatten\(1\)"),
        ({"x": ROWS[:, :0]}, ValueError, r"shape \(rows, features\)"),
        ({"y": ROWS[:, :2]}, ValueError, "x has 3 features and y has 2"),
        ({"y": ROWS.to("meta")}, ValueError, "x is on cpu and y is on meta"),
        ({"x": ROWS[:0]}, ValueError, "x has 0 rows"),
        ({"block_size": 10**6}, ValueError, "block_size must be at most"),
        ({"block_size": None}, TypeError, "block_size must be a whole number"),
        ({"labels_x": [0, 1]}, ValueError, "labels_x must hold one label for each of the 64 rows"),
        ({"labels_y": torch.eye(64)}, ValueError, r"labels_y .* got shape \(64, 64\)"),
        ({"labels_y": ["a"] * 63 + [None]}, ValueError, "labels_y has a missing label in row 63"),
        ({"labels_x": kwnb.RBF(1)}, TypeError, "Pass a kernel by name"),
        ({"kernel": "rbf"}, TypeError, "kernel must be"),
        ({"kernel": kwnb.RBF}, TypeError, "kernel must be"),
        ({"kernel": OnArrays(1)}, TypeError, "kernel must be"),
        ({"kernel": lambda a, b: a.sum()}, ValueError, "must return the Gram matrix"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        loss(**{"x": ROWS, "y": ROWS} | arguments)


WITHOUT_TORCH = """
import inspect, sys, kwnb
inspect.getmembers(kwnb.datasets), kwnb.RBF(1)
assert "torch" not in sys.modules
sys.modules["torch"] = None
inspect.getmembers(kwnb)
import kwnb.torch
"""


@pytest.mark.slow
def test_pytorch_is_optional():
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH], capture_output=True, text=True)
    assert "kwnb.torch needs PyTorch" in (last := done.stderr.splitlines()[-1]) and "kwnb[torch]" in last
