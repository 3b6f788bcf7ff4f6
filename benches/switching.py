"""Measures specialists, reading ahead and unloading on a SmolLM2-360M file. Needs Linux.

python3 benches/switching.py --sconce target/release/sconce [--ollama OLLAMA] 360M-Q8_0.gguf
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import random_adapter
import versus
from chat import chat, status_mb
from warm import PAIRS, ask, report, warm_engine

# 50 tokens.
MESSAGE = (
    "Repeat the first word of this list and nothing else: Lighthouse, harbour, anchor, compass, lantern, "
    "rope, sail, deck, mast, tide, storm, gull, wave, shore, cliff, and the old grey stone wall by it."
)
# The figure under the answer, right after the escape sequence for its style.
ANSWER_STARTS = "m1 token"
KEY_GAP_S = 0.06


def answer(engine: subprocess.Popen[str], adapters: list[str], prompt: str = "Warm", most: int = 1) -> Any:
    return ask(engine, prompt=prompt, max_tokens=most, adapters=adapters)


def swaps(command: list[str]) -> None:
    first, later = [], []
    for _ in range(9):
        with warm_engine(command) as engine:
            first.append(answer(engine, ["random"])["swap_ms"])
            answer(engine, ["sql"])
            later += [answer(engine, [name])["swap_ms"] for name in ("random", "sql", "random:0.5") * 4]
    report("first load of the rank-16 specialist", first, " ms")
    report("swap to a loaded specialist", later, " ms", 2)


def slowdown(what: str, base: Callable[[int], float], adapted: Callable[[int], float]) -> float:
    """Returns the base's speed."""
    speeds: dict[Callable[[int], float], list[float]] = {base: [], adapted: []}
    for pair in range(PAIRS):
        for side in (base, adapted) if pair % 2 else (adapted, base):
            speeds[side].append(side(pair))
    report(what, [100 * (1 - b / a) for a, b in zip(speeds[base], speeds[adapted], strict=True)], "%")
    return statistics.median(speeds[base])


def decoding(command: list[str]) -> float:
    with warm_engine(command) as engine:

        def speed(adapters: list[str], pair: int) -> float:
            done = answer(engine, adapters, versus.prompts(pair)[1], versus.NEW_TOKENS)
            return versus.whole(done["completion_tokens"], versus.NEW_TOKENS, done["decode_tok_s"])

        speed(["random"], PAIRS)
        return slowdown("decoding slows with it", partial(speed, []), partial(speed, ["random"]))


def peer_decoding(ollama: Path, model: Path, adapter: Path) -> None:
    random_adapter.write_gguf(adapter)
    with versus.ollama(ollama, model, 2) as base, versus.ollama(ollama, model, 2, adapter) as adapted:
        slowdown("Ollama's decoding slows with it", lambda pair: base(pair).decode, lambda pair: adapted(pair).decode)


def enter_to_token_ms(command: list[str], key_gap_s: float) -> float:
    with chat([*command, "--speculate", "off"]) as user:
        user.wait_until_loaded()
        user.pause(0.5)
        for key in MESSAGE:
            user.send(key)
            user.pause(key_gap_s)
        started = time.perf_counter()
        user.send("\r")
        user.wait_for(ANSWER_STARTS)
        return (time.perf_counter() - started) * 1e3


def typing(command: list[str], decode_tok_s: float) -> None:
    for what, flags in (("reading ahead", []), ("without", ["--no-read-ahead"])):
        waits = [enter_to_token_ms([*command, *flags], KEY_GAP_S) for _ in range(PAIRS)]
        report(f"Enter to the first token on screen, {what}", waits, " ms")
        report("the same in decode steps", [wait * decode_tok_s / 1e3 for wait in waits], "")


def cycles(command: list[str], model: Path) -> None:
    with chat([*command, "--max-tokens", "2"]) as user:

        def run(line: str, seconds: float) -> float:
            user.enter(line, seconds)
            return status_mb(user.pid, "VmRSS")

        user.wait_until_loaded()
        levels = [run("/unload", 0.5)]
        for _ in range(50):
            for line in (f"/model {model}", "/adapter random", "/new"):
                run(line, 0.2)
            loaded = run("Hello", 0.6)
            levels.append(run("/unload", 0.3))
            if loaded - levels[-1] < 100:
                raise SystemExit("A cycle did not load and unload the model in time.")
    print(f"| resident after 50 cycles of load and unload | {levels[-1]:.1f} MB | from {levels[0]:.1f} MB |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--sconce", required=True)
    parser.add_argument("--ollama", type=Path)
    args = parser.parse_args()
    print("| what | median | range |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as home:
        os.environ["SCONCE_HOME"] = home
        random_adapter.write_peft(Path(home, "adapters", "random"))
        command = [args.sconce, "-m", str(args.model), "--threads", "2"]
        swaps(command)
        decode_tok_s = decoding(command)
        if args.ollama:
            peer_decoding(args.ollama, args.model, Path(home, "random.gguf"))
        typing(command, decode_tok_s)
        cycles(command, args.model)


if __name__ == "__main__":
    main()
