"""A warm engine behind `sconce run --batch`, and the tables that are made of its answers."""

import json
import re
import statistics
import subprocess
from pathlib import Path
from typing import Any, Self

PAIRS = 5


def start(command: list[str], stderr: int | None = None) -> subprocess.Popen[str]:
    """Greedy, and with no drafts."""
    batch = [*command, "run", "--batch", "-", "--temperature", "0", "--speculate", "off"]
    return subprocess.Popen(batch, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, text=True)


def send(process: subprocess.Popen[str], **request: Any) -> None:
    print(json.dumps(request), file=process.stdin, flush=True)


def answer(process: subprocess.Popen[str]) -> Any:
    """The next `done` event."""
    assert process.stdout
    for event in map(json.loads, process.stdout):
        if event["event"] == "done":
            return event
        if event["event"] == "error":
            raise SystemExit(event["text"])
    raise SystemExit("The engine has stopped.")


def ask(process: subprocess.Popen[str], **request: Any) -> Any:
    send(process, **request)
    return answer(process)


def warm_engine(command: list[str]) -> subprocess.Popen[str]:
    """With no chat template, and after its first token."""
    process = start([*command, "--raw"], subprocess.DEVNULL)
    ask(process, prompt="Warm", max_tokens=1)
    return process


class Engine:
    def __init__(self, sconce: str, *options: str) -> None:
        self.process = start([sconce, "--device", "cpu", *options])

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


def median_and_range(values: list[float], digits: int, unit: str) -> tuple[str, str]:
    middle, least, most = (f"{value:,.{digits}f}" for value in (statistics.median(values), min(values), max(values)))
    return middle + unit, f"{least} to {most}"


def spread(values: list[float], digits: int, unit: str = "") -> str:
    return "{} ({})".format(*median_and_range(values, digits, unit))


def report(what: str, values: list[float], unit: str, digits: int = 1) -> None:
    print("|", " | ".join([what, *median_and_range(values, digits, unit)]), "|", flush=True)
