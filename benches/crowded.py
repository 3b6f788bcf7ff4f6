"""Measures what sharing the cores costs, and prints a Markdown table.

    python3 benches/crowded.py --sconce target/release/sconce MODEL.gguf

Each case alternates with a run that has the machine to itself, on a thread for each core. Run nothing else meanwhile.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fastest import TESTS, Run, compare, sconce


def beside(busy: int, measure: Callable[[], Run]) -> Run:
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(busy)]
    try:
        return measure()
    finally:
        for other in others:
            other.kill()
            other.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--sconce", type=Path, required=True)
    parser.add_argument("--cores", type=int, default=os.cpu_count() or 1)
    args = parser.parse_args()
    cores = args.cores
    print("| case | its share of the cores | prefill 512 | decode |\n" + "| --- " * 4 + "|")
    for busy, threads in [(1, cores), (cores, cores), (0, 2 * cores), (0, 8 * cores)]:
        cells = [f"{threads} threads, {busy} busy beside them", f"{threads / (threads + busy):.0%}"]
        for test in (TESTS["prefill"], TESTS["decode"]):
            crowded, alone = (partial(sconce, args.sconce, args.model, count, test) for count in (threads, cores))
            _, _, ratio, spread, _ = compare(partial(beside, busy, crowded), alone, 5)
            cells.append(f"{ratio} ({spread})")
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
