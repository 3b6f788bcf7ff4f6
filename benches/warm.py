"""A warm engine behind `sconce run --batch`, and the tables that are made of its answers."""

import json
import re
import statistics
import subprocess
from pathlib import Path
from typing import Any, Self

PAIRS = 5


def ask(process: subprocess.Popen[str], **request: Any) -> Any:
    """The `done` event."""
    assert process.stdin and process.stdout
    print(json.dumps(request), file=process.stdin, flush=True)
    for event in map(json.loads, process.stdout):
        if event["event"] == "done":
            return event
        if event["event"] == "error":
            raise SystemExit(event["text"])
    raise SystemExit("The engine has stopped.")


class Engine:
    def __init__(self, sconce: str, *options: str) -> None:
        command = [
            sconce,
            "run",
            "--batch",
            "-",
            "--device",
            "cpu",
            "--temperature",
            "0",
            "--speculate",
            "off",
            *options,
        ]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def ask(self, **request: Any) -> Any:
        return ask(self.process, **request)

    def resident_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


def first_tokens(sconce: str, model: str, text: str, count: int) -> str:
    """The shortest start of `text`, in whole words, that has `count` tokens."""

    def tokens(length: int) -> int:
        command = [sconce, "tokenize", "--json", "-m", model]
        return len(json.loads(subprocess.check_output(command, input=text[:length], text=True))["tokens"])

    low, high = 0, min(len(text), 8 * count)
    if tokens(high) < count:
        raise SystemExit(f"The text has fewer than {count} tokens.")
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if tokens(middle) >= count else (middle, high)
    return text[: text.index(" ", high)]


def spread(values: list[float], digits: int, unit: str = "") -> str:
    middle, least, most = (f"{value:,.{digits}f}" for value in (statistics.median(values), min(values), max(values)))
    return f"{middle}{unit} ({least} to {most})"


def report(what: str, values: list[float], unit: str, digits: int = 1) -> None:
    middle, least, most = (f"{value:,.{digits}f}" for value in (statistics.median(values), min(values), max(values)))
    print(f"| {what} | {middle}{unit} | {least} to {most} |", flush=True)
