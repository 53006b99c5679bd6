"""A program written against a release keeps working in every later one."""

import json
from pathlib import Path

import pytest
from surface import surface

RELEASES = sorted(Path(__file__).with_name("releases").glob("*.json"))


def breaks(released, present):
    for name, parameters in released.items():
        if name not in present:
            yield f"{name} is gone"
            continue
        for parameter, then in parameters.items():
            if not (now := present[name].get(parameter)):
                yield f"{name} no longer takes {parameter}"
            elif then["place"] not in (None, now["place"]):
                yield f"{name} takes {parameter} in another place"
        for parameter, now in present[name].items():
            owner = parameter.rpartition("/")[0]
            in_a_new_field = owner and owner not in parameters
            was_required = parameters.get(parameter, {}).get("required")
            if now["required"] and not was_required and not in_a_new_field:
                yield f"{name} now requires {parameter}"


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_names_signatures_flags_and_routes_remain(release):
    assert list(breaks(json.loads(release.read_text()), surface())) == []
