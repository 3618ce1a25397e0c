"""Seeded examples. MORE_EXAMPLES=20 in the environment tries twenty times as many."""

import os

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

from counterfoil_events.strict_json import MAX_INTEGER


def seeded(examples, shrink=True):
    return settings(
        max_examples=examples * int(os.environ.get("MORE_EXAMPLES", "1")),
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.explicit, Phase.generate, *[Phase.shrink] * shrink],
    )


def trees(leaves, keys):
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3), max_leaves=6
    )


AWKWARD = ["", ".", "..", "a/../b", "\\", "?a=1&b", "#", "%2e", "@", "\r\nA: b", "\0", "\x7f", '"', "{id}", "${KEY}"]
TEXTS = st.sampled_from([*AWKWARD, "\uffff", "\U00010000", ":1.0"]) | st.text(max_size=12)
NUMBERS = st.integers(-MAX_INTEGER, MAX_INTEGER) | st.floats(allow_nan=False, allow_infinity=False)
VALUES = trees(st.none() | st.booleans() | NUMBERS | TEXTS, TEXTS)
