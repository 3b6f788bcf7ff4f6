"""Holds retrieval attention against exact attention in a long context, and prints a Markdown table.

    python3 benches/retrieval.py --sconce target/release/sconce --text book.txt 135M-Q8_0.gguf

The text is any real prose of at least 7,168 tokens. Run nothing else meanwhile.
"""

import argparse
import json
import random
import subprocess
from contextlib import ExitStack
from pathlib import Path

from warm import PAIRS, Engine, first_tokens, spread

DEPTH, NEW_TOKENS = 7168, 64
BIRDS = ["heron", "falcon", "swallow", "pelican", "raven", "sparrow", "magpie", "osprey", "penguin", "ostrich"]
TREES = ["maple", "willow", "cedar", "birch", "walnut", "spruce", "poplar", "cypress", "chestnut", "juniper"]
TOWNS = ["Lisbon", "Oslo", "Cairo", "Quito", "Hanoi", "Dakar", "Perth", "Riga"]
ORDINALS = ["first", "second", "third"]

# What the model is to go on from, and the numbers that it must then give.
Question = tuple[str, list[str]]


def planted(text: str, seed: int) -> tuple[str, list[Question], list[Question]]:
    """The text with facts between its sentences, the questions that need one of them, and those that need three."""
    rng, facts = random.Random(seed), []
    numbers = map(str, rng.sample(range(1000, 10000), 100))
    single: list[Question] = []
    several: list[Question] = []
    for name in BIRDS + TREES:
        start, number = f"The secret code of the {name} is", next(numbers)
        facts.append(f"{start} {number}")
        single.append((start, [number]))
    for town in TOWNS:
        keys = [next(numbers) for _ in ORDINALS]
        facts += [f"The {nth} key of {town} is {key}" for nth, key in zip(ORDINALS, keys, strict=True)]
        several.append((f"The three keys of {town}, in order:\n- The first key of {town} is", keys))
    sentences = text.split(". ")
    for fact in facts:
        sentences.insert(rng.randrange(len(sentences) // 50, len(sentences) * 19 // 20), fact)
    return ". ".join(sentences), single, several


def found(engine: Engine, text: str, questions: list[Question]) -> int:
    count = 0
    for start, numbers in questions:
        tokens = 7 + 16 * (len(numbers) - 1)
        answer = engine.ask(prompt=f"{text}\n\nFrom the text above:\n{start}", max_tokens=tokens)["text"]
        count += sum(number in answer for number in numbers)
    return count


def row(what: str, cells: list[str]) -> None:
    print(f"| {what} | {' | '.join(cells)} |", flush=True)


def answering(args: argparse.Namespace, text: str, options: list[list[str]]) -> None:
    room = DEPTH - 650
    haystacks = [
        planted(first_tokens(args.sconce, args.model, text[40_000 * at :], room), at) for at in range(args.texts)
    ]
    prompt = first_tokens(args.sconce, args.model, haystacks[0][0] + "\n\n" + text[-20_000:], DEPTH)
    with ExitStack() as stack:
        engines = [stack.enter_context(Engine(args.sconce, "--raw", *own)) for own in options]
        reading = [engine.ask(prompt=prompt, max_tokens=1)["prefill_tok_s"] for engine in engines]
        row("reading it, tok/s, once", [f"{speed:,.0f}" for speed in reading])
        speeds: list[list[float]] = [[] for _ in engines]
        for pair in range(PAIRS):
            for at in sorted(range(len(engines)), reverse=bool(pair % 2)):
                speeds[at].append(engines[at].ask(prompt=prompt, max_tokens=NEW_TOKENS)["decode_tok_s"])
        row("decoding, tok/s", [spread(own, 1) for own in speeds])
        row("against exact", [spread([a / b for a, b in zip(own, speeds[0], strict=True)], 2, "x") for own in speeds])
        row("memory, MiB", [f"{engine.resident_mib():,.0f}" for engine in engines])
        counts = [[[found(engine, hay, asked) for asked in kinds] for hay, *kinds in haystacks] for engine in engines]
        for kind, (what, each) in enumerate([("asked for singly", 20), ("gathered three at a time", 24)]):
            row(f"facts found, {what}, of {each * args.texts}", [str(sum(one[kind] for one in own)) for own in counts])


def scoring(args: argparse.Namespace, text: str, options: list[list[str]]) -> None:
    text, score = first_tokens(args.sconce, args.model, text, DEPTH), [args.sconce, "score", "--json", "--audit"]
    reports = [
        json.loads(subprocess.check_output([*score, "--device", "cpu", *own], input=text, text=True)) for own in options
    ]
    exact = reports[0]["perplexity"]
    row("perplexity", [f"{one['perplexity']:.3f} ({one['perplexity'] / exact - 1:+.2%})" for one in reports])
    for what, field, form in [
        ("keys read, over all positions", "keys_read", "{:.0%}"),
        ("recall of the best keys", "recall", "{:.1%}"),
        ("softmax weight attended to", "weight", "{:.1%}"),
        ("building the index, ms", "build_ms", "{:,.0f}"),
    ]:
        row(what, [form.format(one["attention"][field]) if "attention" in one else "" for one in reports])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--sconce", required=True)
    parser.add_argument("--text", required=True, type=Path)
    parser.add_argument("--threads", default="2")
    parser.add_argument("--budget", help="[default: sconce's own]")
    parser.add_argument("--indexes", nargs="+", default=["sparse", "hnsw"])
    parser.add_argument("--texts", type=int, default=2, help="how many to plant facts in, 40,000 characters apart")
    parser.add_argument("--only", choices=["answering", "scoring"])
    args = parser.parse_args()
    methods, text = ["exact", *args.indexes], args.text.read_text(encoding="utf-8")
    common = [
        "-m",
        args.model,
        "--threads",
        args.threads,
        *(["--attention-budget", args.budget] if args.budget else []),
    ]
    options = [[*common, "--attention", method] for method in methods]
    row(f"at {DEPTH:,} tokens", methods)
    row("---", ["---"] * len(methods))
    if args.only != "scoring":
        answering(args, text, options)
    if args.only != "answering":
        scoring(args, text, options)


if __name__ == "__main__":
    main()
