"""A longer run on other input: FUZZ_SEED=7 FUZZ_SCALE=20 pytest tests/fuzz --timeout 0."""

import os

SEED = int(os.environ.get("FUZZ_SEED", "1"))
SCALE = int(os.environ.get("FUZZ_SCALE", "1"))

AWKWARD_TEXTS = ["", " ", "a\0b", "\ud800", "x" * 300, "é😀", "'\"\\%_", "a\x1fb", "\n", "²", "-1"]
AWKWARD_NUMBERS = [0, -1, 0.5, 2**31, 2**53 + 1, 2**63, 10**400, 1e308, -1e308, 5e-324]


def damaged(data, pieces, chance):
    """`data` with a few short parts of it replaced by `pieces`."""
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) + 1)
        data = data[:at] + chance.choice(pieces) + data[at + chance.randrange(4) :]
    return data
