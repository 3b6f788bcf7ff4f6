"""Measures what routing and a second column cost, and prints a Markdown table.

    python3 benches/routing.py --sconce target/release/sconce 360M-Q8_0.gguf

The model must be SmolLM2-360M. Any difference between a column's text and the same answer alone ends the run.
Run nothing else meanwhile.
"""

import argparse
import itertools
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from random_adapter import write_peft
from warm import PAIRS, report

SETS = Path(__file__).resolve().parent.parent / "tests" / "fixtures" / "routing"
SPECIALISTS, MESSAGES, NEW_TOKENS = 100, 100, 128
PROMPT = "Write a long story about a lighthouse keeper."


def stock(adapters: Path) -> list[str]:
    """Returns messages. The specialists share their weights, and each has a description and examples of its own."""
    sets = [json.loads(file.read_text(encoding="utf-8")) for file in sorted(SETS.iterdir())]
    write_peft(adapters / "random")
    cards = itertools.cycle(card for one in sets for card in one["specialists"])
    for number, card in zip(range(SPECIALISTS), cards, strict=False):
        folder = adapters / f"{card['name']}-of-team{number}x"
        folder.mkdir()
        for file in (adapters / "random").iterdir():
            os.link(file, folder / file.name)
        examples = json.dumps([f"{text} ({number})" for text in card["examples"]], ensure_ascii=False)
        description = json.dumps(card["description"], ensure_ascii=False)
        (folder / "specialist.toml").write_text(f"description = {description}\nexamples = {examples}", encoding="utf-8")
    # Files that have only just been written are read again each time.
    time.sleep(3)
    return [text for _, text in sets[1]["messages"][:MESSAGES]]


def answers(command: list[str], given: str = "") -> list[Any]:
    lines = subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout.splitlines()
    return [event for event in map(json.loads, lines) if event["event"] == "done"]


def routing(run: list[str], messages: list[str]) -> None:
    def times(prompts: list[str]) -> list[float]:
        requests = "".join(json.dumps({"prompt": prompt}) + "\n" for prompt in prompts)
        batch = [*run, "--batch", "-", "-a", "auto", "--raw", "--max-tokens", "1"]
        return [done["route"]["ms"] for done in answers(batch, requests)]

    report("the very first route, which embeds every description", times(messages[:1]), " ms", 0)
    first, *later = times(messages[:1] + messages + [" ".join(messages[at:][:12]) for at in range(PAIRS)])
    report("the first route of a later start", [first], " ms", 0)
    report("routing a message", later[:MESSAGES], " ms", 1)
    report("routing one past the 64 tokens that are read", later[MESSAGES:], " ms", 1)


def columns(run: list[str], names: list[str]) -> None:
    run = [*run, "--temperature", "0", "--speculate", "off", "--max-tokens", str(NEW_TOKENS), PROMPT]
    sides = [[*run, "--compare", ",".join(names)], [*run, "-a", "none"]]
    texts = [answers([*run, "-a", name.replace("base", "none")])[0]["text"] for name in names]
    ratios = []
    for pair in range(PAIRS):
        found = {side: answers(sides[side]) for side in ((1, 0) if pair % 2 else (0, 1))}
        if [done["text"] for done in sorted(found[0], key=lambda done: done["column"])] != texts:
            raise SystemExit(f"A column of {names} differs from the same answer alone.")
        ratios.append(found[1][0]["decode_tok_s"] / min(done["decode_tok_s"] for done in found[0]))
    report(f"a step of `{' '.join(names)}`, against one of the base alone", ratios, "x", 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--sconce", required=True)
    parser.add_argument("--threads", default="2")
    parser.add_argument("--only", choices=["routing", "columns"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["SCONCE_HOME"] = home
        run = [args.sconce, "run", "--json", "--device", "cpu", "--threads", args.threads, "-m", args.model]
        messages = stock(Path(home) / "adapters")
        print("| what | median | range |\n| --- | --- | --- |")
        if args.only != "columns":
            routing(run, messages)
        if args.only != "routing":
            columns(run, ["base", "random"])
            columns(run, ["base", "random", "random:0.5", "random:2"])


if __name__ == "__main__":
    main()
