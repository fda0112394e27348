"""Seeded damage to valid input. FUZZ_ROUNDS multiplies the work, and FUZZ_SEED moves the seeds."""

import os

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))

_PIECES = [*"[],-=. \n\r\t\0_+%09", "4294967295", "9" * 30, "9" * 5000, "\u0663", "\u00b2", "\xff"]


def mutated(random, samples):
    text = random.choice(samples)
    for _ in range(random.randint(1, 4)):
        start = random.randint(0, len(text))
        end = min(len(text), start + random.choice([0, 0, 1, 3]))
        piece = random.choice(["", text[start:end] * 3, random.choice(samples), *_PIECES])
        text = text[:start] + piece + text[end:]
    return text
