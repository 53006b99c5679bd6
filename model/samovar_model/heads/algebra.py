"""The linear algebra of the heads, on the array API."""

from dataclasses import dataclass

from array_api_compat import array_namespace, device

from samovar_model.heads.gaussian import Array


def class_means(features: Array, members: Array) -> tuple[Array, Array]:
    """Each class's mean (…, N, D), 0 if it is empty, and size (…, N), from one-hot labels."""
    xp = array_namespace(members)
    counts = xp.sum(members, axis=-2)
    return members.mT @ features / xp.clip(counts[..., None], min=1), counts


def unit(vectors: Array) -> Array:
    """Scale to length 1 along the last axis. A zero vector stays zero, with a finite gradient."""
    xp = array_namespace(vectors)
    return vectors / xp.sqrt(xp.sum(vectors**2, axis=-1, keepdims=True) + 1e-12)


def sigmoid(x: Array) -> Array:
    return (1 + array_namespace(x).tanh(x / 2)) / 2  # which cannot overflow


def softmax(logits: Array) -> Array:
    return array_namespace(logits).exp(log_softmax(logits))


def log_softmax(logits: Array) -> Array:
    xp = array_namespace(logits)
    shifted = logits - xp.max(logits, axis=-1, keepdims=True)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=-1, keepdims=True))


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
