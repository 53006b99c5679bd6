"""The whitened head's prior over feature covariance, measured once before training.

Pose, lighting and background move features along much the same directions in every domain.
One shot cannot reveal them, so they are measured on the training domains and damped.
"""

import torch
from torch import Tensor

from samovar_model.heads import WhitenedHead
from samovar_training.data.images import ImageSet

_SHRINKAGE = 0.1  # added to each eigenvalue, as a share of their mean


def covariance_prior(head: WhitenedHead, images: ImageSet) -> dict[str, Tensor]:
    """Each view's mean (V, d), and U (V, d, rank) such that x - x U Uᵀ is whitened."""
    classes = torch.split(
        torch.unflatten(images.inputs, 1, (head.n_views, -1)), images.sizes.tolist()
    )
    means, covariances = [], []
    for domain in images.domains:  # each counts the same, whatever its size and spread
        members = classes[domain.start : domain.stop]
        residuals = torch.cat([x - x.mean(dim=0) for x in members]).movedim(1, 0)  # (V, images, d)
        energy = residuals.square().sum(dim=(1, 2), keepdim=True)
        covariances.append(residuals.mT @ residuals / (energy + 1e-12))
        means.append(torch.cat(members).mean(dim=0))

    values, vectors = torch.linalg.eigh(torch.stack(covariances).mean(dim=0))  # in rising order
    values = values + _SHRINKAGE / values.shape[-1]  # their sum was 1
    values, vectors = values[:, -head.prior_rank :], vectors[..., -head.prior_rank :]
    kept = (values[:, :1] / values).sqrt()  # brings each direction down to the weakest one's level
    return {
        "fixed_mean": torch.stack(means).mean(dim=0),
        "fixed_nuisance": vectors * (1 - kept).sqrt()[:, None, :],
    }
