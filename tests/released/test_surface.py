"""A program written against a release keeps working. surface.json is what the releases offered."""

import json
from pathlib import Path

import pytest
import surface

import pinnwright as pw  # noqa: F401

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_text())
CALLABLES = surface.callables()


def positional(parameters):
    return [name for name, kind, _ in parameters if kind.startswith("POSITIONAL")]


@pytest.mark.parametrize("name", RELEASED["callables"])
def test_released_calls_still_bind(name):
    then, now = RELEASED["callables"][name], CALLABLES[name]
    # A default that is a network is the same if its text builds the same one, whatever fields have been added.
    then = [[*own[:2], repr(eval(f"pw.{own[2]}")) if "Network(" in str(own[2]) else own[2]] for own in then]  # noqa: S307
    by_keyword = [
        [name, "KEYWORD_ONLY", default] for name, kind, default in now if kind.endswith("OR_KEYWORD")
    ]
    assert [parameter for parameter in then if parameter not in now + by_keyword] == []
    assert positional(now)[: len(positional(then))] == positional(then)
    added = [parameter for parameter in now if parameter not in then]
    assert all(default is not None or kind.startswith("VAR") for _, kind, default in added)


@pytest.mark.parametrize("part", ["commands", "keys"])
def test_no_released_flag_or_key_is_lost(part):
    now = getattr(surface, part)()
    lost = {name: set(words) - set(now[name]) for name, words in RELEASED[part].items()}
    assert not any(lost.values())
