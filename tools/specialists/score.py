"""Scores the specialists against the base: score.py --sconce BINARY [-m MODEL] [--split dev] [TASK ...].

The answers come from `sconce run --batch`. Scoring `shell` needs bubblewrap, zip and unzip.
"""

import argparse
import json
import subprocess
from itertools import islice
from pathlib import Path
from random import Random

from cases import BASE_MODEL, BUNDLED, Case
from sandbox import require_confinement
from splits import check_splits
from tasks import TASKS

CASES = {"dev": 30, "test": 100}
MIN_PERCENT = 60
MIN_GAIN = 25


def ask(command: list[str], requests: list[dict[str, object]]) -> list[str]:
    batch = "".join(json.dumps(request) + "\n" for request in requests)
    output = subprocess.run(command, input=batch, stdout=subprocess.PIPE, encoding="utf-8", check=False).stdout
    events = [json.loads(line) for line in output.split("\n") if line]
    replies = [event["text"] for event in events if event["event"] == "done"]
    if len(replies) != len(requests):
        errors = {event["text"] for event in events if event["event"] == "error"}
        raise SystemExit(f"sconce answered {len(replies)} of {len(requests)} requests. {' '.join(errors)}")
    return replies


def request(task: str, case: Case, side: str) -> dict[str, object]:
    """A specialist brings its own system message. The base is told the task instead."""
    system = [{"role": "system", "content": TASKS[task].instruction}] if side == "base" else []
    return {
        "messages": [*system, {"role": "user", "content": case.request}],
        "adapters": [] if side == "base" else [str(BUNDLED / task)],
        "temperature": 0,
        "max_tokens": 96 if task == "sql" else 64,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"any of {', '.join(TASKS)} (default: all)")
    parser.add_argument("--sconce", required=True, help="the binary")
    parser.add_argument("-m", "--model", default=BASE_MODEL)
    parser.add_argument("--split", choices=CASES, default="test")
    parser.add_argument("--only", choices=["base", "specialist"], help="score one side")
    parser.add_argument("--threads")
    parser.add_argument("--answers", type=Path, help="append every answer and its verdict here, as JSON Lines")
    options = parser.parse_args()
    tasks = options.tasks or list(TASKS)
    if unknown := set(tasks) - set(TASKS):
        parser.error(f"no such task: {', '.join(sorted(unknown))}")

    check_splits()
    if "shell" in tasks:
        require_confinement()
    command = [options.sconce, "run", "--batch", "-", "-m", options.model]
    command += ["--threads", options.threads] if options.threads else []
    short = []
    for task in tasks:
        cases = list(islice(TASKS[task].cases(options.split, Random(options.split)), CASES[options.split]))
        percent = {}
        for side in [options.only] if options.only else ["base", "specialist"]:
            replies = ask(command, [request(task, case, side) for case in cases])
            verdicts = [case.accepts(reply) for case, reply in zip(cases, replies, strict=True)]
            percent[side] = 100 * sum(verdicts) / len(cases)
            print(f"{task:8}{side:12}{sum(verdicts)} of {len(cases)} right", flush=True)
            if options.answers:
                with options.answers.open("a", encoding="utf-8") as file:
                    for case, reply, right in zip(cases, replies, verdicts, strict=True):
                        record = {"task": task, "side": side, "kind": case.kind, "request": case.request}
                        print(
                            json.dumps(record | {"reference": case.answer, "reply": reply, "right": right}), file=file
                        )
        if not options.only and percent["specialist"] < max(MIN_PERCENT, percent["base"] + MIN_GAIN):
            short.append(task)
    if short:
        raise SystemExit(f"Under {MIN_PERCENT}%, or under {MIN_GAIN} points above the base: {', '.join(short)}.")


if __name__ == "__main__":
    main()
