"""The table of checks. Rows are written as they come, so a run that is cut short leaves what it had."""

import json
import sys
import time
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, get_args

# `measured` is a figure that nothing is asked of.
Result = Literal["passed", "FAILED", "skipped", "measured"]


class Failure(Exception):
    """Ends a check, and says what was wrong."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failure(otherwise)


class Report:
    def __init__(self, json_file: Path | None) -> None:
        self._json_file = json_file
        self._checks: list[dict[str, object]] = []
        self._seconds: dict[str, float] = {}
        self._part = ""
        print("| part | check | result | found |\n| --- | --- | --- | --- |", flush=True)

    def add(self, check: str, result: Result, found: str, **figures: object) -> None:
        self._checks.append(
            {"part": self._part, "check": check, "result": result.lower(), "found": found, "figures": figures}
        )
        cell = " ".join(found.split()).replace("|", "\\|")
        print(f"| {self._part} | {check} | {result} | {cell} |", flush=True)
        self._save(is_finished=False)

    def judge(self, check: str, is_good: bool, found: str, **figures: object) -> None:
        self.add(check, "passed" if is_good else "FAILED", found, **figures)

    def faults(self, check: str, faults: Sequence[str], found: str, **figures: object) -> None:
        """Passes if there are none."""
        self.judge(check, not faults, "; ".join([*faults, found]), **figures)

    @contextmanager
    def guard(self, check: str) -> Iterator[None]:
        """Whatever goes wrong inside fails `check`, and the run goes on."""
        try:
            yield
        except Failure as failure:
            self.add(check, "FAILED", str(failure))
        except Exception as error:
            traceback.print_exc(file=sys.stderr)
            self.add(check, "FAILED", f"{type(error).__name__}: {error}")

    @contextmanager
    def part(self, name: str) -> Iterator[None]:
        self._part, started = name, time.perf_counter()
        with self.guard("runs to its end"):
            yield
        self._seconds[name] = round(time.perf_counter() - started, 1)

    def finish(self) -> int:
        """Returns the exit status."""
        self._save(is_finished=True)
        counts = Counter(check["result"] for check in self._checks)
        tally = ", ".join(f"{counts[result]} {result}" for result in map(str.lower, get_args(Result)))
        times = ", ".join(f"{part} {seconds:.0f} s" for part, seconds in self._seconds.items())
        print(f"\n{tally} ({times}).")
        return 1 if counts["failed"] else 0

    def _save(self, is_finished: bool) -> None:
        if self._json_file:
            record = {"finished": is_finished, "seconds": self._seconds, "checks": self._checks}
            self._json_file.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
