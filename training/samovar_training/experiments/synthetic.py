"""The paper's synthetic experiment: how well does each objective recover a known variance?

A task is a number w ~ N(0, 1), seen through values y ~ N(w, sigma_y²). The exact posterior is
Gaussian, and an affine map from the sum of the values to (mean, log variance) can express it.
Shapes: R repetitions, T tasks, M query values, L draws.
"""

import csv
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from matplotlib.figure import Figure
from torch import Tensor

from samovar_model.heads import Gaussian
from samovar_training.runs.progress import track

SIGMAS = (0.1, 0.5, 1.0)
SAMPLES = (1, 2, 5, 10, 20, 50, 100)
_N_REPETITIONS, _N_TASKS, _N_SUPPORT, _N_QUERIES = 10, 250, 5, 15
_N_STEPS = 250


class Row(NamedTuple):
    objective: str
    sigma_y: float
    samples: int
    ratio: float  # the learned prior's variance over the true one; 1 is ideal


# Each objective returns the value to maximise for every task, up to a constant: (R, T).


def _exact(prior: Gaussian, posterior: Gaussian, y: Tensor, sigma: float, noise: Tensor) -> Tensor:
    var = prior.var + sigma**2
    return -torch.mean((y - prior.mean) ** 2 / var + var.log(), dim=-1) / 2


def _mc(prior: Gaussian, posterior: Gaussian, y: Tensor, sigma: float, noise: Tensor) -> Tensor:
    w = prior.sample(noise)  # (L, R, T, 1)
    log_likelihood = torch.addcmul(-(w**2) / (2 * sigma**2), w / sigma**2, y)  # (L, R, T, M)
    return log_likelihood.logsumexp(dim=0).mean(dim=-1)


def _variational(
    prior: Gaussian, posterior: Gaussian, y: Tensor, sigma: float, noise: Tensor
) -> Tensor:
    w = posterior.sample(noise)
    log_likelihood = -_N_QUERIES * (w - y.mean(dim=-1, keepdim=True)) ** 2 / (2 * sigma**2)
    return torch.sub(log_likelihood.mean(dim=(0, -1)), posterior.kl(prior))


_OBJECTIVES: dict[str, Callable[[Gaussian, Gaussian, Tensor, float, Tensor], Tensor]] = {
    "exact": _exact,
    "mc": _mc,
    "variational": _variational,
}


def _infer(net: Tensor, values: Tensor) -> Gaussian:
    """Apply each repetition's affine map (4, R, 1, 1). A mean is a sum on a scale Adam likes."""
    mean = values.mean(dim=-1, keepdim=True)  # (R, T, 1)
    return Gaussian(net[0] * mean + net[1], net[2] * mean + net[3])


def variance_ratio(objective: str, sigma: float, n_samples: int) -> float:
    """Fit the prior's network, and compare its variance on fresh tasks with the true one."""
    generator = torch.Generator().manual_seed(0)

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator)

    def draw_tasks(n_values: int) -> Tensor:
        shape = (_N_REPETITIONS, _N_TASKS)
        return normal(*shape, 1) + sigma * normal(*shape, n_values)

    values, fresh = draw_tasks(_N_SUPPORT + _N_QUERIES), draw_tasks(_N_SUPPORT)
    support, queries = torch.split(values, [_N_SUPPORT, _N_QUERIES], dim=-1)
    # Two networks: one affine map cannot be right for both 5 values and 20.
    nets = torch.zeros(2, 4, _N_REPETITIONS, 1, 1, requires_grad=True)
    # A short memory, because the gradient shrinks with the variance, by orders of magnitude.
    optimizer = torch.optim.Adam([nets], lr=0.2, betas=(0.7, 0.9))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _N_STEPS)
    for _ in range(_N_STEPS):
        prior, posterior = _infer(nets[0], support), _infer(nets[1], values)
        noise = normal(n_samples, _N_REPETITIONS, _N_TASKS, 1)
        optimizer.zero_grad()
        torch.autograd.backward(
            -_OBJECTIVES[objective](prior, posterior, queries, sigma, noise).sum()
        )
        optimizer.step()
        schedule.step()
    true_var = sigma**2 / (_N_SUPPORT + sigma**2)
    return float(_infer(nets[0].detach(), fresh).var.mean() / true_var)


def run_experiment(out: Path) -> None:
    """Run the experiment, and write variance.csv and variance.png into the folder `out`."""
    out.mkdir(parents=True, exist_ok=True)
    rows = []
    for sigma in track(SIGMAS, "Fitting", len(SIGMAS)):
        exact = variance_ratio("exact", sigma, 1)  # it uses no draws
        for n in SAMPLES:
            rows.append(Row("exact", sigma, n, exact))
            rows += [Row(o, sigma, n, variance_ratio(o, sigma, n)) for o in ("mc", "variational")]
    with (out / "variance.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(Row._fields)
        writer.writerows(row._replace(ratio=round(row.ratio, 4)) for row in sorted(rows))
    _plot(rows).savefig(out / "variance.png", dpi=130)


def _plot(rows: Sequence[Row]) -> Figure:
    styles = {
        "exact": ("Exact", "k--"),
        "mc": ("Monte Carlo", "C1s-"),
        "variational": ("Variational", "C0o-"),
    }
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = figure.subplots(1, len(SIGMAS), sharey=True, squeeze=False)[0]
    for panel, sigma in zip(panels, SIGMAS, strict=True):
        panel.axhline(1, color="0.85")
        for objective, (label, style) in styles.items():
            ratios = [
                row.ratio for row in rows if (row.objective, row.sigma_y) == (objective, sigma)
            ]
            panel.plot(SAMPLES, ratios, style, label=label, markersize=4)
        panel.set(xscale="log", xlabel="Draws L", title=rf"$\sigma_y$ = {sigma}")
        panel.set_xticks(SAMPLES, labels=map(str, SAMPLES))
        panel.minorticks_off()
    panels[0].set_ylabel("Learned variance / true variance")
    panels[0].legend(loc="lower right", frameon=False)
    return figure
