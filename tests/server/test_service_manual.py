import json
import re
import shutil
import subprocess
from dataclasses import fields
from pathlib import Path

import pytest

from samovar_server import Settings

ROOT = Path(__file__).parents[2]
EXAMPLE = "examples/images"


def run_commands(page, url, folder):
    """Run a page's shell blocks, and give the JSON replies that they print."""
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    shutil.copytree(ROOT / EXAMPLE, folder / EXAMPLE)
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    script = script.replace("curl http://127.0.0.1:8000", f"curl -fsS -w '\\n' {url}")
    script = script.replace("curl -X PUT http://127.0.0.1:8000", f"curl -fsS -w '\\n' -X PUT {url}")
    assert ":8000" not in script
    output = subprocess.check_output(["sh", "-ec", script], cwd=folder, text=True)
    return [json.loads(line) for line in output.splitlines() if line]


def test_the_api_page(server_url, tmp_path):
    [reply] = run_commands("docs/reference/api.md", server_url, tmp_path)
    assert (reply["labels"], reply["predictions"][0]["id"]) == (["cup", "teapot"], "cup.jpg")


def test_the_classifiers_page(server_url, tmp_path):
    *_, answer, copy = run_commands("docs/reference/classifiers.md", server_url, tmp_path)
    assert answer["labels"] == ["cup", "samovar", "teapot"]
    assert (copy["name"], copy["n_examples"]) == ("tea-copy", 3)


def test_every_setting_is_documented():
    page = (ROOT / "docs/reference/service.md").read_text()
    assert [s.name for s in fields(Settings) if f"`--{s.name.replace('_', '-')}`" not in page] == []
