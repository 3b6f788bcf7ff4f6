"""The same work for sconce and for transformers."""

import random
from dataclasses import dataclass

from versus import PROMPT_TOKENS

NEW_TOKENS = 128
SHORT_PROMPT_TOKENS = 16
WARM_UP_TOKENS = 16


@dataclass(frozen=True)
class Workload:
    # Read and answered first, untimed.
    warm_up: list[int]
    # For prefill.
    long: list[int]
    # For decoding.
    short: list[int]

    @staticmethod
    def of_round(number: int, vocab: int) -> "Workload":
        """No two prompts of a run start with the same token, which keeps any prompt cache out of it."""
        rng, lengths = random.Random(number), (PROMPT_TOKENS, PROMPT_TOKENS, SHORT_PROMPT_TOKENS)
        return Workload(*([3 * number + n, *rng.choices(range(vocab), k=size - 1)] for n, size in enumerate(lengths)))
