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
from switching import answer
from versus import output, whole
from warm import PAIRS, report, warm_engine

F2 = "\x1bOQ"
PROMPT, NEW_TOKENS = "a = 1, 2, 3, 4, 5,", 128
ANSWERING = ["--raw", "--temperature", "0", "--speculate", "off", "--max-tokens", str(NEW_TOKENS)]
# Time enough for an answer.
ANSWER_S = 4
IDLE_S = 20
CONTEXT = 2048


def history(user: Chat) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        user.enter(f"/export-history {folder}/history.json", 0.5)
        return json.loads(Path(folder, "history.json").read_text())


def decoding(command: list[str], pairs: int) -> None:
    """Both sides stay loaded throughout, and take turns."""
    plain, kept, splits = [], [], []
    with warm_engine(command) as engine, chat([*command, *ANSWERING], 60, 200) as user:
        user.wait_until_loaded()
        user.send(F2)
        # The bandwidth is measured once the engine has been idle for a while.
        user.pause(4)
        for pair in range(pairs):
            for is_watched in (True, False) if pair % 2 else (False, True):
                user.pause(0.5)
                if is_watched:
                    user.enter("/new", 0.1)
                    user.enter(PROMPT, 0)
                    user.pause(ANSWER_S)
                else:
                    done = answer(engine, [], PROMPT, NEW_TOKENS)
                    plain.append(whole(done["completion_tokens"], NEW_TOKENS, done["decode_tok_s"]))
        user.pause(0.6)
        record, resident_mb = history(user), status_mb(user.pid, "VmRSS")
    for watched, plain_speed in zip(record["answers"], plain, strict=True):
        speed = whole(watched["completion_tokens"], NEW_TOKENS, watched["decode_tok_s"])
        kept.append(100 * speed / plain_speed)
        splits.append(100 * sum(watched["token_ms"].values()) * speed / 1e3)
    report("decoding with the dashboard open, of `sconce run`'s speed", kept, "%")
    report("the time split's sum, of the token's time", splits, "%")
    report("what decoding reads", [watched["read_gb_s"] for watched in record["answers"]], " GB/s")
    print(f"| bandwidth | {record['machine']['bandwidth_gb_s']:.1f} GB/s | |")
    print(
        f"| our memory, of the system's figure | {record['samples'][-1]['resident_bytes'] / 1e4 / resident_mb:.1f}% | |"
    )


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
    parser.add_argument("--pairs", type=int, default=PAIRS)
    args = parser.parse_args()
    print("| what | median | range |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as home:
        os.environ["SCONCE_HOME"] = home
        command = [args.sconce, "-m", args.models[0], "--threads", "2"]
        decoding(command, args.pairs)
        idling(command)
        for model in args.models:
            footprint(args.sconce, model)


if __name__ == "__main__":
    main()
