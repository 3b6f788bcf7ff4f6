"""The fixtures' answers, and how near to them a device must come, as in tests/support/reference.rs."""

import json
import math
import statistics
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from .report import require


@dataclass(frozen=True)
class Tolerance:
    # In log-probabilities.
    mean_error: float
    # Below this, a greedy step is a toss-up.
    clear_margin: float

    def clear_ids(self, case: Any) -> list[int]:
        """The greedy ids up to the first toss-up."""
        clear = list(takewhile(lambda margin: margin >= self.clear_margin, case["greedy_margin"]))
        return list(case["greedy"][: len(clear)])


FLOAT_ACTIVATIONS = Tolerance(0.02, 0.04)
EIGHT_BIT_ACTIVATIONS = Tolerance(0.12, 0.5)
QUANTISED_ON_LOAD = Tolerance(0.2, math.inf)


def expected(fixture: Path) -> Any:
    return json.loads((fixture.with_suffix("") / "expected.json").read_bytes())


def mean_error(found: list[float], wanted: list[float]) -> float:
    require(len(found) == len(wanted), f"{len(found)} log-probabilities, not {len(wanted)}")
    require(None not in found, "a log-probability is not a number")
    return statistics.fmean(abs(a - b) for a, b in zip(found, wanted, strict=True))


def require_ids(what: str, found: list[int], wanted: list[int]) -> None:
    require(found == wanted, f"{what} gave {found}, not {wanted}")
