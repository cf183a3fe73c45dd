"""`make bench-torch`: the speed of `kwnb.torch` on one device. It needs GeomLoss and TorchMetrics."""

import argparse

import torch
from geomloss import SamplesLoss
from torchmetrics.image.kid import KernelInceptionDistance

import kwnb
import kwnb.torch

from .timing import faster, interleaved_seconds, relative, seconds, shown
from .training import mmd


def normal_rows(n, device):
    x, y = torch.randn(2, n, 256, device=device)
    return x, y.add_(0.05)


def step(criterion, x, y):
    """A forward and backward pass, which waits for the device at its end."""
    x = x.detach().requires_grad_()
    return lambda: torch.autograd.grad(criterion(x, y), x)[0].sum().item()


def loss(device):
    x, y = normal_rows(1024, device)
    kernel = kwnb.RBF.from_data(y)
    criteria = [
        kwnb.torch.Loss(kernel),
        kwnb.torch.Loss(),
        SamplesLoss("sinkhorn", backend="tensorized"),
        SamplesLoss("energy", backend="tensorized"),
        lambda x, y: mmd(x, y, [kernel.gamma]),
    ]
    calls = [step(criterion, x, y) for criterion in criteria]
    calls.append(step(criteria[0], *normal_rows(8192, device)))
    labels = torch.randint(60, (2, len(x)), device=device)
    calls.append(step(lambda x, y: criteria[1](x, y, *labels), x, y))
    ours, default, sinkhorn, energy, plain, larger, labelled = interleaved_seconds(*calls, rounds=15)
    note = f"energy distance {shown(energy)}; MMD {shown(plain)}"
    print(faster("`loss` and its gradient, 1,024 × 256 a side", ours, "Sinkhorn", sinkhorn, note))
    print(faster("the same, with the default kernel", default, "Sinkhorn", sinkhorn))
    print(relative("the same, with 60 classes", labelled, "no labels", default))
    print(relative("8,192 × 256 a side", larger, "1,024 a side", ours))
    if x.is_cuda:
        torch.cuda.set_sync_debug_mode("error")  # any wait for the device now raises
        criteria[1](x.requires_grad_(), y).backward()
        torch.cuda.set_sync_debug_mode("default")


def kid(x, y):
    """KID on given features, with as many subsets of 1,000 as there are thousands of rows."""
    metric = KernelInceptionDistance(feature=torch.nn.Identity(), subsets=len(x) // 1000).to(x.device)
    metric.update(x, real=True)
    metric.update(y, real=False)
    return metric.compute()[0].item()


def estimate(device, n):
    x, y = normal_rows(n, device)
    X, Y = x.cpu().numpy(), y.cpu().numpy()
    found, expected = kwnb.torch.estimate(x, y), kwnb.estimate(X, Y)
    ours, host = seconds(lambda: kwnb.torch.estimate(x, y)), seconds(lambda: kwnb.estimate(X, Y))
    note = (
        f"they differ by {abs(found.squared - expected.squared):.0e}; KID {shown(seconds(lambda: kid(x, y)))}"
    )
    print(faster(f"`kwnb.torch.estimate`, {n:,} × 256 a side", ours, "`kwnb.estimate`", host, note))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # subnormal numbers would slow the Sinkhorn loss
    print(f"PyTorch {torch.__version__} on {device}, with {torch.get_num_threads()} threads")
    print("\n| Case | kwnb | Baseline | Result | Note |\n|---|---|---|---|---|")
    loss(device)
    estimate(device, 20_000 if device == "cpu" else 1_000_000)
