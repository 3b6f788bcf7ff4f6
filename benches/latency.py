"""Measures how long sconce keeps a user waiting, and the memory that it takes. Needs Linux.

python3 benches/latency.py --sconce target/release/sconce MODEL ...
"""

import argparse
import os
import random
import signal
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from chat import chat, status_mb
from warm import answer, ask, send, warm_engine

RUNS = 9


def first_frame_ms(command: list[str]) -> float:
    """From starting the process to the hint line, which is the last thing that a frame draws."""
    started = time.perf_counter()
    with chat(command) as user:
        user.wait_for("F1")
        return (time.perf_counter() - started) * 1e3


def start_ms(command: list[str]) -> float:
    started = time.perf_counter()
    with warm_engine(command):
        return (time.perf_counter() - started) * 1e3


def cancel_ms(command: list[str], prompt: str) -> float:
    """From Ctrl+C, at a random moment of the work, to the `done` event."""
    with warm_engine(command) as engine:
        send(engine, prompt=prompt, max_tokens=4000)
        time.sleep(random.uniform(0.2, 1.0))
        started = time.perf_counter()
        engine.send_signal(signal.SIGINT)
        if (reason := answer(engine)["stop"]) != "cancelled":
            raise SystemExit(f"The answer stopped by itself ({reason}) before the cancel.")
        return (time.perf_counter() - started) * 1e3


def peak_mb(command: list[str]) -> float:
    """After reading 512 tokens and writing 64."""
    with warm_engine(command) as engine:
        ask(engine, prompt=" lamp" * 500 + " 1, 2, 3, 4,", max_tokens=64)
        return status_mb(engine.pid, "VmHWM")


def spread(measure: Callable[..., float], *arguments: object) -> str:
    values = [measure(*arguments) for _ in range(RUNS)]
    return f"{statistics.median(values):.0f} ({max(values):.0f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--sconce", required=True)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    print(f"Median (worst) of {RUNS} runs, in milliseconds.\n")
    print("| model | first frame | first start | later starts | cancel in prefill | cancel in decode | peak MB |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for model in args.models:
        with tempfile.TemporaryDirectory() as home:
            os.environ["SCONCE_HOME"] = home
            command = [args.sconce, "-m", model, "--device", args.device, "--threads", "2"]
            first_start = f"{start_ms(command):.0f}"
            cells = [
                spread(first_frame_ms, command),
                first_start,
                spread(start_ms, command),
                spread(cancel_ms, command, " lamp" * 4000),
                spread(cancel_ms, command, "1, 2, 3, 4, 5,"),
                f"{peak_mb(command):.0f}",
            ]
        print("|", " | ".join([Path(model).name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
