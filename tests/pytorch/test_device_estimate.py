"""`kwnb.torch.estimate` gives what `kwnb.estimate` does, and leaves the rows on their device."""

import threading
import warnings

import numpy as np
import pytest
import torch
from tensors import DEVICES, KERNELS, DeepKernel, LargestAllocation, cauchy, kernel_name, seeded

import kwnb
from kwnb._support import _threads
from kwnb.torch import _estimate, estimate
from kwnb.torch._costs import feature_distances
from kwnb.torch._estimate import _DeviceRows, _gathered_costs, _sort_keys


@pytest.fixture(autouse=True, params=["as on a CPU", "as on a GPU"])
def as_on_a_gpu(request, monkeypatch):
    """Only a GPU takes the device's path with a built-in kernel, so every test also forces it."""
    if forced := request.param == "as on a GPU":
        monkeypatch.setattr(_estimate, "_suits_compiled_loops", lambda x, kernel: False)
    return forced


class Cauchy(kwnb.Kernel):
    def __call__(self, X, Y=None):
        return cauchy(X, X if Y is None else Y)

    def diag(self, X):
        return 1 + (X**2).sum(axis=1) / 10


def samples(n_x=300, n_y=211, d=4):
    rng = np.random.default_rng(n_x)
    return torch.tensor(rng.normal(size=(n_x, d))), torch.tensor(rng.normal(0.3, 1.2, (n_y, d)))


def assert_same(found, expected, atol=1e-10):
    numbers = ([e.squared, e.standard_error, *e.interval(), e.block_size] for e in (found, expected))
    np.testing.assert_allclose(*numbers, rtol=0, atol=atol)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kernel", [None, *KERNELS, cauchy], ids=kernel_name)
def test_it_is_the_hosts_estimate(kernel, device):
    x, y = samples()
    expected = kwnb.estimate(x, y, kernel=Cauchy() if kernel is cauchy else kernel)
    with torch.device("meta"):  # the default, which any tensor that is made carelessly would get
        found = estimate(x.to(device), y.to(device), kernel=kernel)
    assert_same(found, expected)
    assert found.kernel == (kernel or expected.kernel)


@pytest.mark.parametrize("n_x, n_y, m", [(4, 5, 2), (130, 9000, 32), (500, 500, 1), (420, 333, 100)])
def test_any_sizes_and_seed(n_x, n_y, m):
    x, y = samples(n_x, n_y)
    options = {"block_size": m, "random_state": n_x}
    assert_same(estimate(x, y, **options), kwnb.estimate(x, y, **options))


CHANGES = {
    "one feature": lambda z: z[:, 0],
    "ties": torch.round,
    "columns in other units": lambda z: z * torch.tensor([3, 1, 2, 0.5]),
    "far from the origin": lambda z: z + 1e6,
    "a column that absorbs the others": lambda z: torch.cat([z, 1e20 + 0 * z[:, :1]], 1),
    "large integers": lambda z: (100 * z).long() + 2**30,
    "transposed": lambda z: z.T.contiguous().T,
}


@pytest.mark.parametrize("change", CHANGES)
def test_awkward_rows(change):
    x, y = map(CHANGES[change], samples())
    assert_same(estimate(x, y), kwnb.estimate(x, y))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.uint8, torch.bool])
def test_narrow_types_under_autocast(dtype, device):
    x, y = (z.abs().mul(2).floor().to(device, dtype) for z in samples(d=12))
    with torch.autocast(device, torch.bfloat16):
        found = estimate(x, y)
    assert_same(found, kwnb.estimate(x, y), atol=1e-6)


def test_neither_order_matters_and_nothing_is_changed():
    x, y = (z.float().requires_grad_() for z in samples())
    before = x.clone(), torch.get_rng_state()
    assert_same(estimate(x, y), estimate(y[torch.randperm(len(y), generator=seeded())], x.flip(0)))
    assert x.equal(before[0]) and torch.get_rng_state().equal(before[1])
    assert estimate(x, x.flip(0)).squared == 0


def test_a_kernel_with_parameters_and_the_saved_result(tmp_path):
    x, y = (z.float() for z in samples())
    gamma = torch.tensor(0.2, requires_grad=True)
    learnt = estimate(x, y, kernel=lambda a, b: torch.exp(-gamma * torch.cdist(a, b) ** 2))
    kwnb.save(estimate(x, y, kernel=kwnb.RBF(0.2)), tmp_path / "estimate.kwnb")
    assert_same(learnt, kwnb.load(tmp_path / "estimate.kwnb"), atol=1e-6)


def test_a_module_is_called_only_on_the_callers_thread(monkeypatch):
    """`no_grad` holds for one thread, so another would get a Gram matrix that needs a gradient."""
    monkeypatch.setattr(_threads, "_default_threads", lambda: 4)
    (x, y), kernel, threads = samples(1500, 1500), DeepKernel(), set()
    kernel.register_forward_hook(lambda *_: threads.add(threading.get_ident()))
    found = estimate(x, y, kernel=kernel)
    assert threads == {threading.get_ident()}
    features = (kernel.double().layer(rows).detach() for rows in (x, y))
    expected = kwnb.estimate(*features, kernel=kwnb.RBF(1))  # from other minibatches
    assert abs(found.squared - expected.squared) < 3 * expected.standard_error < expected.squared / 2


def with_entry(z, value):
    z = z.clone()
    z[7, 2] = value
    return z


X, Y = samples()


@pytest.mark.parametrize(
    "x, y, kernel, message",
    [
        (X, torch.cat([X[:100], Y]), None, "seem to share 100 rows"),
        (X, X + 1e-4, None, "near copies"),
        (X, X + 1e-4, cauchy, "near copies"),
        (torch.cat([X, X]), Y, None, "repeated exactly 2 times"),
        (X, Y[:50], None, "block size falls from 32 to 12"),
        (X, Y, kwnb.RBF(1000), "is about 0 between"),
        (X, with_entry(Y, -9999), kwnb.Linear(), "in column 2 of sample 'y'"),
        (X, with_entry(samples(n_y=9000)[1], 1e7), kwnb.Linear(), "1e+07 in column 2 of sample 'y'."),
    ],
    ids=[
        "shared",
        "near copies",
        "copies, function",
        "repeats",
        "small",
        "narrow",
        "outlier",
        "in many rows",
    ],
)
def test_the_hosts_warnings(x, y, kernel, message):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        estimate(x, y, kernel=kernel)
    assert [w.filename for w in caught if message in str(w.message)] == [__file__]


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        ({"x": X.numpy()}, TypeError, "x must be a tensor"),
        ({"y": Y[:, :3]}, ValueError, "x has 4 features and y has 3"),
        ({"y": with_entry(Y, np.nan)}, ValueError, "y has a missing .* in row 7, column 2"),
        ({"x": with_entry(X, -np.inf)}, ValueError, "x has a missing .* in row 7, column 2"),
        ({"y": Y[:3]}, ValueError, "'y' has too few points"),
        ({"block_size": 200}, ValueError, "needs at least 400"),
        ({"x": X.to("meta"), "y": Y.to("meta")}, ValueError, "have no values"),
        ({"x": 0 * X, "y": 0 * Y}, ValueError, "All rows are equal"),
        ({"kernel": Cauchy()}, TypeError, "kernel must be"),
        ({"kernel": lambda a, b: (a @ b.T).log()}, ValueError, "gave NaN or infinity"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        estimate(**{"x": X, "y": Y} | arguments)


@pytest.mark.parametrize("kernel", [*KERNELS, cauchy], ids=kernel_name)
def test_the_passes_over_the_rows_read_no_value(kernel):
    """Tensors on the meta device have no values, so any attempt to read one raises."""
    rows = _DeviceRows(torch.empty(640, 3, device="meta"), torch.float32)
    order, pairs = (torch.empty(shape, dtype=torch.long, device="meta") for shape in [(640,), (2, 50)])
    assert _gathered_costs(feature_distances(kernel), rows, rows, 32, [order, order], pairs).shape == (50,)
    assert _sort_keys(rows.tensor, [2, 0, 1]).is_meta


@pytest.mark.slow
@pytest.mark.parametrize("kernel, n_rows", [(None, 5000), (kwnb.Linear(), 7000)], ids=repr)
def test_no_sample_is_copied_whole(kernel, n_rows, monkeypatch, as_on_a_gpu):
    x, y = torch.randn(2, 20_000, 400, generator=seeded()).half()
    fetched, to_host = [], torch.Tensor.cpu
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: fetched.append(tensor.numel()) or to_host(tensor))
    with LargestAllocation(x) as largest:
        estimate(x, y, kernel=kernel, block_size=16)
    assert 0 < largest.most < x.nbytes / 3 and sum(fetched) < n_rows * x.shape[1]
    assert fetched or not as_on_a_gpu


def test_a_function_is_not_saved(tmp_path):
    x, y = torch.randn(2, 200, 3, generator=torch.Generator().manual_seed(0))
    found = kwnb.torch.estimate(x, y, kernel=lambda a, b: a @ b.T)
    with pytest.raises(ValueError, match="its kernel is a function on tensors"):
        kwnb.save(found, tmp_path / "estimate.npz")
    assert not list(tmp_path.iterdir())


def test_rows_in_time_order_get_no_interval():
    x, y = torch.randn(2, 600, 3, generator=seeded())
    with pytest.warns(kwnb.AccuracyWarning, match="depend on each other"):
        assert estimate(x, y[:300].cumsum(0) / 10).interval() == (-torch.inf, torch.inf)
