import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from samovar_cli.main import main


@pytest.fixture
def samovar(monkeypatch, capsys, tmp_path_factory):
    """Run the command in this process, through its real entry point."""
    for variable in ("SAMOVAR_API_KEY", "FORCE_COLOR"):
        monkeypatch.delenv(variable, raising=False)
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("samovar_model.piles.features.user_cache_path", lambda *_, **__: cache)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["samovar", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        status = stop.value.code
        if isinstance(status, str):  # Python would print it, and exit with 1
            status, err = 1, f"{err}{status}\n"
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def paint(tmp_path, monkeypatch, picture):
    """Work in a folder that holds `support/`; `paint(path, colour)` adds a picture to it."""

    def paint(name, colour, seed=0):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(picture(colour, seed))
        return name

    monkeypatch.chdir(tmp_path)
    for colour in ("blue", "red"):
        for seed in (1, 2):
            paint(f"support/{colour}/{seed}.png", colour, seed)
    return paint


@pytest.fixture
def two_halves(paint):
    """`pair.png` is red on the left and blue on the right."""
    halves = [np.asarray(Image.open(f"support/{colour}/1.png")) for colour in ("red", "blue")]
    Image.fromarray(np.hstack(halves)).save("pair.png")


@pytest.fixture(params=["in process", "--url"])
def where(request, tiny_model, server_url):
    return ["--url", server_url] if request.param == "--url" else ["--model", tiny_model]
