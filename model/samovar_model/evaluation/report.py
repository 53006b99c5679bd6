"""One HTML page that needs nothing else: its plots are inline SVG and its thumbnails data URLs."""

import base64
import shlex

import jinja2

from samovar_datasets import DatasetError
from samovar_model.errors import InputError
from samovar_model.evaluation.results import UNKNOWN, Evaluation, Example, Threshold
from samovar_model.images import overlay, thumbnail
from samovar_model.results import Evidence

_SIDE = 320


def render(evaluation: Evaluation) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("samovar_model.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "thumbnail": _data_url, "chance": chance}
    environment.filters["flag"] = flag
    return environment.get_template("report.html").render(
        dict(evaluation), this=evaluation, UNKNOWN=UNKNOWN
    )


def percent(share: float) -> str:
    """Whole percents, except where rounding would claim all or nothing."""
    if 0 < share < 0.005:
        return "<1%"
    return f"{min(share, 0.999):.1%}" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


def chance(p_value: float) -> str:
    """What a paired test's p-value means."""
    value = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    return f"{'more than chance' if p_value < 0.05 else 'could be chance'} ({value})"


def flag(found: Threshold) -> str:
    """The command line's option that sets the threshold."""
    if found.option == "novelty_threshold":
        return f"--novelty-threshold {found.threshold}"
    return f"--threshold {shlex.quote(f'{found.label}={found.threshold}')}"


def _data_url(example: Example, evidence: Evidence | None = None) -> str:
    try:
        if evidence:
            jpeg = overlay(example.read(), evidence.map, evidence.box, side=_SIDE)
        else:
            jpeg = thumbnail(example.read(), _SIDE, box=example.box)
    except (OSError, InputError, DatasetError):  # it has changed: no reason to lose the run
        jpeg = b""
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
