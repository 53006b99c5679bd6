"""One HTML page that needs nothing else: its plots are inline SVG and its thumbnails data URLs."""

import base64
from pathlib import Path

import jinja2

from samovar_model.errors import InputError
from samovar_model.evaluation.results import Evaluation
from samovar_model.images import thumbnail


def render(evaluation: Evaluation) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("samovar_model.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "thumbnail": _data_url}
    return environment.get_template("report.html").render(dict(evaluation))


def percent(share: float) -> str:
    """Whole percents, except where rounding would claim all or nothing."""
    if 0 < share < 0.005:
        return "<1%"
    return f"{min(share, 0.999):.1%}" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


def _data_url(path: Path) -> str:
    try:
        jpeg = thumbnail(path.read_bytes(), 256)
    except (OSError, InputError):  # it changed during the run, which is no reason to lose the run
        jpeg = b""
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
