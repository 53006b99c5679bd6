"""The prior over feature covariance, measured once before training.

Pose, lighting and background move features along much the same directions in every domain.
One shot cannot reveal them, so they are measured on the training domains and damped.
"""

import torch
from torch import Tensor

from samovar_model.heads import SpaceHead
from samovar_training.data.images import ImageSet

_SHRINKAGE = 0.1  # added to each eigenvalue, as a share of their mean


def covariance_prior(head: SpaceHead, images: ImageSet) -> dict[str, Tensor]:
    """Each view's mean, and U such that x - x U Uᵀ is whitened, in the head's own shapes."""
    n_features = images.inputs.shape[1]
    shapes = head.shapes(n_features)
    views = torch.split(images.inputs, list(head.widths(n_features)), dim=1)
    priors = [_measure(view, images, rank=shapes["fixed_nuisance"][-1]) for view in views]
    by_name = zip(("fixed_mean", "fixed_nuisance"), zip(*priors, strict=True), strict=True)
    return {name: torch.cat(parts).reshape(shapes[name]) for name, parts in by_name}


def _measure(view: Tensor, images: ImageSet, rank: int) -> tuple[Tensor, Tensor]:
    """One view's features (images, d) to its mean (d,) and U (d, rank)."""
    classes = torch.split(view, images.sizes.tolist())
    means, covariances = [], []
    for domain in images.domains:  # each counts the same, whatever its size and spread
        members = classes[domain.start : domain.stop]
        residuals = torch.cat([x - x.mean(dim=0) for x in members])
        covariances.append(residuals.T @ residuals / (residuals.square().sum() + 1e-12))
        means.append(torch.cat(members).mean(dim=0))

    values, vectors = torch.linalg.eigh(torch.stack(covariances).mean(dim=0))  # in rising order
    values = values + _SHRINKAGE / len(values)  # their sum was 1
    values, vectors = values[-rank:], vectors[:, -rank:]
    kept = (values[0] / values).sqrt()  # brings each direction down to the weakest one's level
    return torch.stack(means).mean(dim=0), vectors * (1 - kept).sqrt()
