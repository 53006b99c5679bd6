"""Linear algebra for task whitening, on the array API."""

from dataclasses import dataclass

from array_api_compat import array_namespace, device

from samovar_model.heads.base import class_means
from samovar_model.heads.gaussian import Array


@dataclass(frozen=True, eq=False)
class DenseWhitener:
    matrix: Array  # (…, D, D)

    def __call__(self, x: Array) -> Array:
        return x @ self.matrix.mT


@dataclass(frozen=True, eq=False)
class LowRankWhitener:
    rows: Array  # (…, S, D)
    core: Array  # (…, S, S)
    root: Array  # (…, 1, 1), of the ridge

    def __call__(self, x: Array) -> Array:
        return (x - x @ self.rows.mT @ self.core @ self.rows) / self.root


Whitener = DenseWhitener | LowRankWhitener


def whitener(rows: Array, ridge: Array) -> Whitener:
    """A linear map under which inner products are a·(RᵀR + ridge·I)⁻¹·b, for rows R (…, S, D).

    It works in whichever of S and D is smaller, and by Cholesky factors, since the gradient of an
    eigendecomposition is undefined where eigenvalues repeat, as they do at one shot.
    """
    xp = array_namespace(rows)
    n_rows, n_columns = rows.shape[-2:]
    eye = xp.eye(min(n_rows, n_columns), dtype=rows.dtype, device=device(rows))
    if n_rows > n_columns:
        return DenseWhitener(xp.linalg.inv(xp.linalg.cholesky(rows.mT @ rows + ridge * eye)))

    # The square-root form of Woodbury's identity (Andrews, 1968).
    factor, root = xp.linalg.cholesky(rows @ rows.mT + ridge * eye), xp.sqrt(ridge)
    return LowRankWhitener(rows, xp.linalg.inv((factor + root * eye) @ factor.mT), root)


def held_out_cosines(embedded: Array, members: Array, *, whitened: bool) -> Array:
    """Each support image's cosine to each class mean, as if it had been a query: (…, S, N).

    The image is taken out of its own class's mean and, if the space was `whitened` by the
    within-class scatter, out of that too (Sherman and Morrison, 1950). The entry of a class's
    only image for that class means nothing.
    """
    xp = array_namespace(embedded)

    def dot(a: Array, b: Array) -> Array:
        return xp.vecdot(a, b)[..., None]

    means, counts = class_means(embedded, members)
    size = members @ counts[..., None]  # (…, S, 1)
    x, r = embedded, embedded - members @ means  # r is the image's residual
    xr, rr, rm = dot(x, r), dot(r, r), r @ means.mT

    shift = members / xp.clip(size - 1, min=1)  # its own class's mean becomes m - shift·r
    xm = x @ means.mT - shift * xr
    mm = dot(means, means).mT - 2 * shift * rm + shift**2 * rr
    xx, rm = dot(x, x), rm - shift * rr
    if whitened:  # the metric becomes I + stretch·r rᵀ
        weight = size / xp.clip(size - 1, min=1)
        stretch = weight / xp.clip(1 - weight * rr, min=1e-4)
        xm, mm, xx = xm + stretch * xr * rm, mm + stretch * rm**2, xx + stretch * xr**2
    return xm / xp.sqrt(xp.clip(xx * mm, min=1e-12))
