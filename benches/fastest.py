"""Measures sconce against ik_llama.cpp on the same GGUF files, and prints a Markdown table.

    python3 benches/fastest.py --sconce target/release/sconce --peer PATH/TO/llama-bench MODEL.gguf ...

For each test the peer first tries each of its settings, and keeps the fastest. Then the two alternate, in an order
that flips from round to round. A ratio is the median of the rounds' own ratios. Run nothing else meanwhile.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path


@dataclass(frozen=True)
class Test:
    label: str
    prefill: int = 0
    decode: int = 0
    depth: int = 0


TESTS = {
    "decode": Test("decode", decode=64),
    "prefill": Test("prefill 512", prefill=512),
    "deep": Test("decode after 4,096", decode=32, depth=4096),
    "long": Test("prefill 4,096", prefill=4096),
}
# With and without repacking, merged Q, K and V, and flash attention.
SETTINGS = ["-rtr 0", "-rtr 1", "-rtr 1 -mqkv 1", "-rtr 1 -fa 0"]


@dataclass(frozen=True)
class Run:
    tok_s: float
    peak_mb: float


def measured(*command: object) -> tuple[str, float]:
    """Its output, and the most memory that it had resident."""
    with (
        tempfile.TemporaryDirectory() as home,
        tempfile.TemporaryFile("w+") as out,
        tempfile.TemporaryFile("w+") as err,
    ):
        words = [str(word) for word in command]
        process = subprocess.Popen(words, env=os.environ | {"SCONCE_HOME": home}, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(words)} failed:\n{err.read()[-2000:]}")
        return out.read(), usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def sconce(binary: Path, model: Path, threads: int, test: Test) -> Run:
    sizes = ("-p", test.prefill, "-n", test.decode, "-d", test.depth, "-r", 1)
    text, peak = measured(binary, "bench", "-m", model, "--threads", threads, "--quantize", "none", *sizes, "--json")
    return Run(json.loads(text)["prefill_tok_s" if test.prefill else "decode_tok_s"], peak)


def peer(binary: Path, model: Path, threads: int, test: Test, settings: str) -> Run:
    deep = ("-p", 0, "-n", 0, "-gp", f"{test.depth},{test.decode}")
    sizes = deep if test.depth else ("-p", test.prefill, "-n", test.decode)
    text, peak = measured(binary, "-m", model, "-t", threads, *sizes, *settings.split(), "-r", 1, "-o", "json")
    # It prints notes about repacking among the JSON.
    [line] = [line for line in text.splitlines() if '"avg_ts"' in line]
    return Run(float(line.partition(":")[2].strip(" ,")), peak)


def compare(ours: Callable[[], Run], theirs: Callable[[], Run], rounds: int) -> list[str]:
    runs: tuple[list[Run], list[Run]] = ([], [])
    sides = list(zip((ours, theirs), runs, strict=True))
    for _ in range(rounds):
        for measure, results in sides:
            results.append(measure())
        sides.reverse()
    ratios = [mine.tok_s / other.tok_s for mine, other in zip(*runs, strict=True)]
    return [
        *(f"{statistics.median(run.tok_s for run in side):.1f}" for side in runs),
        f"{statistics.median(ratios):.2f}x",
        f"{min(ratios):.2f} to {max(ratios):.2f}",
        " / ".join(f"{statistics.median(run.peak_mb for run in side):,.0f}" for side in runs),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--sconce", type=Path, required=True)
    parser.add_argument("--peer", type=Path, required=True)
    parser.add_argument("--test", action="append", choices=TESTS, help="repeats; the default is all")
    parser.add_argument("--settings", action="append", help=f"the peer's, to try in place of {SETTINGS}; repeats")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 100), metavar="1..99")
    args = parser.parse_args()
    print("| file | test | sconce tok/s | peer tok/s | ratio | range | peak MB, sconce / peer | peer's settings |")
    print("| --- " * 8 + "|")
    for model in args.models:
        for test in (TESTS[name] for name in args.test or TESTS):
            theirs, tried = partial(peer, args.peer, model, args.threads, test), args.settings or SETTINGS
            best = max((theirs(settings).tok_s, settings) for settings in tried)[1] if len(tried) > 1 else tried[0]
            cells = compare(partial(sconce, args.sconce, model, args.threads, test), partial(theirs, best), args.rounds)
            print("|", " | ".join([model.stem, test.label, *cells, f"`{best}`"]), "|", flush=True)


if __name__ == "__main__":
    main()
