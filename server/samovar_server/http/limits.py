"""Holding a request to the service's limits."""

from collections.abc import Collection

from pydantic_core import to_json

from samovar_model.errors import LimitError
from samovar_server.errors import BodySizeError
from samovar_server.http.schemas import Body, PredictRequest, Queries, Relabel, Support
from samovar_server.settings import Limits

_CODES = {
    "max_string_bytes": "string_too_long",
    "max_label_length": "label_too_long",
    "max_json_depth": "json_too_deep",
}


def enforce(limits: Limits, name: str, value: int, what: str, pointer: str | None = None) -> None:
    """Refuse a value over the limit of that name; `max_images` has the code `too_many_images`."""
    limit = getattr(limits, name)
    if value > limit:
        raise LimitError(
            f"{value:,} {what}, but the limit is {limit:,} ({name})",
            code=_CODES.get(name, name.replace("max_", "too_many_")),
            pointer=pointer,
            limit=limit,
        )


def too_many_items(limits: Limits) -> LimitError:
    """For a body that is refused before its images can be counted."""
    return LimitError(
        f"the body has more items than {limits.max_images:,} images need (max_images)",
        code="too_many_images",
        limit=limits.max_images,
    )


def check_request(body: Body, limits: Limits) -> None:
    support = body.support if isinstance(body, Support) else []
    queries = body.queries if isinstance(body, Queries) else []
    enforce(limits, "max_images", len(support) + len(queries), "images")
    enforce(limits, "max_classes", len({e.label for e in support}), "classes", "/support")
    labels = {f"/support/{index}/label": example.label for index, example in enumerate(support)}
    if isinstance(body, Relabel):
        labels["/label"] = body.label
    for pointer, label in labels.items():
        enforce(limits, "max_label_length", len(label), "characters in a label", pointer)
    if isinstance(body, PredictRequest):
        enforce(limits, "max_samples", body.n_samples, "samples", "/n_samples")


def share_of_work(body: Body, examples: int, labels: Collection[str], limits: Limits) -> float:
    """Refuse a reply that would be too large; otherwise give the request's share of the largest."""
    support = body.support if isinstance(body, Support) else []
    queries = len(body.queries) if isinstance(body, Queries) else 0
    labels = {*labels, *(example.label for example in support)}
    probabilities = queries * len(labels)
    what = "probabilities (queries × classes) in one reply"
    enforce(limits, "max_probabilities", probabilities, what, "/queries")
    text = 3 * queries * len(to_json(list(labels)))  # in probabilities, std and candidates
    if text > limits.max_body_bytes:
        raise BodySizeError("with labels this long, the reply to so many queries", limits)
    return max(
        (examples + len(support) + queries) / limits.max_images,
        probabilities / limits.max_probabilities,
        text / limits.max_body_bytes,
    )
