"""Measures sconce against Ollama on the same GGUF files, and prints a Markdown table.

    python3 benches/versus.py --sconce target/release/sconce --ollama OLLAMA MODEL.gguf ...

Each round runs both once, in an order that flips from round to round. A ratio is the median of the
rounds' own ratios, so a slow spell of the machine hits both sides. Run nothing else meanwhile.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

PROMPT_TOKENS = 512
NEW_TOKENS = 64
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Speed:
    prefill: float
    decode: float


def output(*command: object, env: dict[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, env=env, check=True, capture_output=True, text=True, stdin=subprocess.DEVNULL).stdout


def prompts(round_number: int) -> tuple[str, str]:
    """A long text to read and a short one to go on from. Their first letters keep any prompt cache out of it."""
    long_lead, short_lead = chr(ord("A") + round_number), chr(ord("a") + round_number)
    return long_lead + " lamp" * (PROMPT_TOKENS - 1), short_lead + " = 1, 2, 3, 4, 5,"


def whole(tokens: int, wanted: int, speed: float) -> float:
    if tokens != wanted:
        sys.exit(f"A run took {tokens} tokens, not {wanted}, so its speed cannot be compared.")
    return speed


def sconce(binary: Path, model: Path, threads: int, round_number: int) -> Speed:
    """Times real answers, sampling and streaming included, since Ollama can be timed in no other way."""
    long, short = prompts(round_number)
    requests = [("Warm", 2), (long, 1), (short, NEW_TOKENS)]
    with tempfile.TemporaryDirectory() as home:
        batch = Path(home, "batch.jsonl")
        batch.write_text("".join(json.dumps({"prompt": text, "max_tokens": most}) + "\n" for text, most in requests))
        options = ("--raw", "--temperature", 0, "--speculate", "off", "--threads", threads, "-m", model)
        lines = output(binary, "run", "--batch", batch, *options, env=os.environ | {"SCONCE_HOME": home})
    _, read, written = (event for event in map(json.loads, lines.splitlines()) if event["event"] == "done")
    return Speed(
        whole(read["prompt_tokens"] - read["cached_tokens"], PROMPT_TOKENS, read["prefill_tok_s"]),
        whole(written["completion_tokens"], NEW_TOKENS, written["decode_tok_s"]),
    )


@contextmanager
def ollama(binary: Path, model: Path, threads: int, adapter: Path | None = None) -> Iterator[Callable[[int], Speed]]:
    """A private server on loopback, with the model loaded and warm."""

    def generate(text: str, most: int) -> Any:
        options = {"num_predict": most, "num_thread": threads, "num_ctx": 1024, "temperature": 0, "repeat_penalty": 1}
        body = {"model": "peer", "prompt": text, "raw": True, "stream": False, "options": options}
        with LOOPBACK.open(f"http://{address}/api/generate", json.dumps(body).encode()) as reply:
            return json.load(reply)

    def measure(round_number: int) -> Speed:
        long, short = prompts(round_number)
        read, written = generate(long, 1), generate(short, NEW_TOKENS)
        return Speed(
            whole(read["prompt_eval_count"], PROMPT_TOKENS, PROMPT_TOKENS * 1e9 / read["prompt_eval_duration"]),
            whole(written["eval_count"], NEW_TOKENS, NEW_TOKENS * 1e9 / written["eval_duration"]),
        )

    with private_server(binary, model, adapter) as address:
        generate("Warm", 2)
        yield measure


@contextmanager
def private_server(binary: Path, model: Path, adapter: Path | None = None) -> Iterator[str]:
    """Gives its address on loopback. It knows the model as `peer`, and has not loaded it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {"HOME": home, "OLLAMA_MODELS": home, "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1"}
        server = subprocess.Popen([binary, "serve"], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            wait_for(address)
            recipe = Path(home, "Modelfile")
            recipe.write_text(f'FROM "{model.resolve()}"\n' + (f'ADAPTER "{adapter.resolve()}"\n' if adapter else ""))
            output(binary, "create", "peer", "-f", recipe, env=env)
            yield address
        finally:
            server.terminate()
            server.wait()


def wait_for(address: str) -> None:
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        try:
            LOOPBACK.open(f"http://{address}/").close()
            return
        except OSError:
            time.sleep(0.2)
    sys.exit("Ollama did not start within 30 seconds.")


def table_rows(model: Path, ours: list[Speed], theirs: list[Speed]) -> Iterator[str]:
    for test, label in (("prefill", f"prefill {PROMPT_TOKENS}"), ("decode", "decode")):
        mine, peers = ([getattr(speed, test) for speed in side] for side in (ours, theirs))
        ratios = [a / b for a, b in zip(mine, peers, strict=True)]
        yield (
            f"| {model.stem} | {label} | {statistics.median(mine):.1f} | {statistics.median(peers):.1f} "
            f"| {statistics.median(ratios):.2f}x | {min(ratios):.2f} to {max(ratios):.2f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--sconce", type=Path, required=True)
    parser.add_argument("--ollama", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 27), metavar="1..26")
    args = parser.parse_args()
    print("| file | test | sconce tok/s | Ollama tok/s | ratio | range |\n| --- | --- | --- | --- | --- | --- |")
    for model in args.models:
        with ollama(args.ollama, model, args.threads) as peer:
            ours: list[Speed] = []
            theirs: list[Speed] = []
            own: Callable[[int], Speed] = partial(sconce, args.sconce, model, args.threads)
            sides = [(own, ours), (peer, theirs)]
            for round_number in range(args.rounds):
                for measure, speeds in sides:
                    speeds.append(measure(round_number))
                sides.reverse()
        print(*table_rows(model, ours, theirs), sep="\n", flush=True)


if __name__ == "__main__":
    main()
