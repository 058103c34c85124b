"""Runs each check of on_emulator.py in a process of its own."""

import pytest

from support import run_on_emulator


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize(
    "check",
    [
        "casts",
        "given_scales",
        "searched_offsets",
        "matmuls",
        "prepacked_weights",
        "experts",
        "prepacked_experts",
        "current_stream",
        "other_gpus",
        "policy_auto",
    ],
)
def test_on_the_emulator(check, cache):
    run_on_emulator(check, cache)


def test_a_graph_captures_calls_whose_plan_is_cached(cache):
    assert run_on_emulator("graph", cache).count("planned") == 1
