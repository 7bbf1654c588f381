"""How long the chaos tests run. `make chaos` sets CHAOS=long, and CHAOS_SEEDS chooses the runs."""

import os

import pytest

IS_LONG = os.environ.get("CHAOS") == "long"
_SEEDS = "1,2,3,4" if IS_LONG else "1"
SEEDS = [int(seed) for seed in os.environ.get("CHAOS_SEEDS", os.environ.get("CHAOS_SEED", _SEEDS)).split(",")]
# For each seed. Every sort of fault is injected once, however few are asked for.
FAULTS = 250 if IS_LONG else 0

only_in_the_long_form = pytest.mark.skipif(not IS_LONG, reason="it takes minutes: `make chaos` runs it")
