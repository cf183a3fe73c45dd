"""The times of `kwnb.torch` on one device, beside GeomLoss and TorchMetrics where those are installed."""

from functools import partial
from importlib.util import find_spec
from timeit import timeit

import numpy as np
import torch

import kwnb
import kwnb.torch

from .common import options, size, trials
from .timing import seconds, shown
from .training import mmd, samples_loss, without_subnormals


def normal_rows(n):
    torch.manual_seed(0)
    x, y = torch.randn(2, size(n, 130), size(256, 8), device=options.device)
    return x, y.add_(0.05)


def step(criterion, x, y):
    """A forward and backward pass, which waits for the device at its end."""
    x = x.detach().requires_grad_()
    return lambda: torch.autograd.grad(criterion(x, y), x)[0].sum().item()


@without_subnormals()
def loss():
    """The losses take turns, so that a drift in the machine's speed hits all alike."""
    x, y = normal_rows(1024)
    kernel, labels = kwnb.RBF.from_data(y), torch.randint(60, (2, len(x)), device=options.device)
    calls = {
        "kwnb": step(kwnb.torch.loss, x, y),
        "kwnb, 60 classes": step(lambda x, y: kwnb.torch.loss(x, y, *labels), x, y),
        "kwnb, 8,192 a side, with a given kernel": step(kwnb.torch.Loss(kernel), *normal_rows(8192)),
        "MMD": step(partial(mmd, gammas=[kernel.gamma]), x, y),
    }
    if find_spec("geomloss"):
        calls |= {name: step(partial(samples_loss, loss=name), x, y) for name in ("energy", "sinkhorn")}
    times = np.median([[timeit(call, number=1) for call in calls.values()] for _ in trials(15)], axis=0)
    for name, taken in zip(calls, times):
        print(f"{name} | {shown(taken)}")
    if x.is_cuda:
        torch.cuda.set_sync_debug_mode("error")  # any wait for the device now raises
        kwnb.torch.loss(x.requires_grad_(), y).backward()
        torch.cuda.set_sync_debug_mode("default")


def kid(x, y):
    """KID on given features, with as many subsets as the rows would fill."""
    from torchmetrics.image.kid import KernelInceptionDistance

    m = size(1000, 65)
    metric = KernelInceptionDistance(feature=torch.nn.Identity(), subsets=len(x) // m, subset_size=m).to(
        x.device
    )
    metric.update(x, real=True)
    metric.update(y, real=False)
    return metric.compute()[0].item()


def estimate():
    x, y = normal_rows(20_000 if options.device == "cpu" else 1_000_000)
    kwnb.torch.estimate(x, y)  # compiles
    print(f"kwnb, {len(x):,} a side | {shown(seconds(lambda: kwnb.torch.estimate(x, y)))}")
    if find_spec("torchmetrics"):
        print(f"KID | {shown(seconds(lambda: kid(x, y)))}")


PARTS = [loss, estimate]
