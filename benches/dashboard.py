"""Measures what the dashboard costs, and how true its figures are. Needs Linux.

python3 benches/dashboard.py --sconce target/release/sconce MODEL [MODEL ...]

The first model is used for speed. The estimate of memory is checked for each.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path
from typing import Any

from chat import Chat, chat, status_mb
from switching import PAIRS, report
from versus import output, whole

F2 = "\x1bOQ"
PROMPT, NEW_TOKENS = "a = 1, 2, 3, 4, 5,", 128
ANSWERING = ["--raw", "--temperature", "0", "--max-tokens", str(NEW_TOKENS)]
IDLE_S = 20
CONTEXT = 2048


def history(user: Chat) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        user.enter(f"/export-history {folder}/history.json", 0.5)
        return json.loads(Path(folder, "history.json").read_text())


def plain_speed(command: list[str]) -> float:
    done = json.loads(output(*command, "run", "--json", *ANSWERING, PROMPT).splitlines()[-1])
    return whole(done["completion_tokens"], NEW_TOKENS, done["decode_tok_s"])


def watched(command: list[str]) -> tuple[Any, float]:
    """The history after an answer that was sent from the dashboard, and the resident MB that the system reports."""
    with chat([*command, *ANSWERING], 60, 200) as user:
        user.wait_until_loaded()
        user.send(F2)
        # The bandwidth is measured once the engine has been idle for a while.
        user.pause(4)
        user.enter(PROMPT, 0)
        user.wait_for("length")
        user.pause(0.6)
        return history(user), status_mb(user.pid, "VmRSS")


def decoding(command: list[str]) -> None:
    kept, splits, memory, bandwidths, reads = [], [], [], [], []
    for pair in range(PAIRS):
        before = plain_speed(command) if pair % 2 else None
        record, resident_mb = watched(command)
        answer = record["answers"][-1]
        speed = whole(answer["completion_tokens"], NEW_TOKENS, answer["decode_tok_s"])
        kept.append(100 * speed / (before or plain_speed(command)))
        splits.append(100 * sum(answer["token_ms"].values()) * speed / 1e3)
        memory.append(100 * record["samples"][-1]["resident_bytes"] / 1e6 / resident_mb)
        bandwidths.append(record["machine"]["bandwidth_gb_s"])
        reads.append(answer["read_gb_s"])
    report("decoding with the dashboard open, of `sconce run`'s speed", kept, "%")
    report("the time split's sum, of the token's time", splits, "%")
    report("our memory, of the system's figure", memory, "%")
    report("bandwidth", bandwidths, " GB/s")
    report("what decoding reads", reads, " GB/s")


def cpu_seconds(pid: int) -> float:
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def idling(command: list[str]) -> None:
    with chat(command) as user:
        user.wait_until_loaded()
        for what in ("the idle chat", "the idle dashboard"):
            user.pause(3)
            used, started = cpu_seconds(user.pid), time.perf_counter()
            user.pause(IDLE_S)
            share = (cpu_seconds(user.pid) - used) / (time.perf_counter() - started)
            print(f"| {what}, of a core | {100 * share:.2f}% | |", flush=True)
            user.send(F2)


def footprint(sconce: str, model: str) -> None:
    command = [sconce, "-m", model, "--threads", "2", "--context", str(CONTEXT)]
    listed = json.loads(output(*command, "list", "--json"))["models"]
    estimate = next(entry["estimated_bytes"] for entry in listed if Path(entry["path"]).samefile(model))
    peak = json.loads(output(*command, "bench", "--json", "-d", CONTEXT - 1, "-p", 0, "-n", 1, "-r", 1))[
        "peak_rss_bytes"
    ]
    sizes = f"{estimate / 1e6:.0f} and {peak / 1e6:.0f} MB"
    print(f"| the estimate for {Path(model).name}, of its peak | {100 * estimate / peak:.1f}% | {sizes} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--sconce", required=True)
    args = parser.parse_args()
    print("| what | median | range |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as home:
        os.environ["SCONCE_HOME"] = home
        command = [args.sconce, "-m", args.models[0], "--threads", "2"]
        decoding(command)
        idling(command)
        for model in args.models:
            footprint(args.sconce, model)


if __name__ == "__main__":
    main()
