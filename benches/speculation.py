"""Measures what drafts gain, and what sampling takes of a token. Needs Linux.

    python3 benches/speculation.py --sconce target/release/sconce --model MODEL --draft-model SMALLER
    python3 benches/speculation.py --sconce target/release/sconce --sampling MODEL_WITH_A_LARGE_VOCABULARY

A pair answers each prompt of a task without drafts and with them, in an order that flips from pair to pair. Its ratio
is that of the times spent decoding. Any difference between the two texts ends the run. Run nothing else meanwhile.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
from typing import Any

from chat import chat
from dashboard import history
from speculation_prompts import TASKS
from terminal import Terminal
from warm import PAIRS, ask

NEW_TOKENS = 160
SAMPLED_TOKENS = 128
ROWS, COLUMNS = 32, 160
UNLIMITED = "--temperature 0.8 --top-k 0 --top-p 1 --min-p 0"
SETTINGS = {
    "greedy": "--temperature 0",
    "the defaults": "",
    "the defaults and a repeat penalty": "--repeat-penalty 1.1",
    "temperature alone": UNLIMITED,
    "min-p alone": UNLIMITED.replace("--min-p 0", "--min-p 0.05"),
    "top-p alone": UNLIMITED.replace("--top-p 1", "--top-p 0.9"),
    "top-p, min-p and a repeat penalty": "--temperature 0.8 --top-k 0 --top-p 0.9 --min-p 0.05 --repeat-penalty 1.1",
}


def answer(engine: subprocess.Popen[str], prompt: str, speculate: str, seed: int) -> Any:
    return ask(engine, prompt=prompt, speculate=speculate, seed=seed)


def speed(answers: list[Any]) -> float:
    """The first token comes from the prompt's pass, and an end token takes a step too."""
    steps = [done["completion_tokens"] - (done["stop"] != "end") for done in answers]
    return float(sum(steps) / sum(count / done["decode_tok_s"] for count, done in zip(steps, answers, strict=True)))


def compare(engine: subprocess.Popen[str], prompts: list[str], speculate: str, pairs: int) -> str:
    """The cells of a row."""
    plain, fast, drafted, accepted = [], [], 0, 0
    for pair in range(pairs):
        answers: dict[str, list[Any]] = {"off": [], speculate: []}
        for prompt in prompts:
            for side in reversed(answers) if pair % 2 else answers:
                answers[side].append(answer(engine, prompt, side, pair))
            if answers["off"][-1]["text"] != answers[speculate][-1]["text"]:
                raise SystemExit(f"Drafts from {speculate} changed the answer to {prompt!r}.")
        plain.append(speed(answers["off"]))
        fast.append(speed(answers[speculate]))
        drafted += sum(done["drafted"] for done in answers[speculate])
        accepted += sum(done["accepted"] for done in answers[speculate])
    ratios = [b / a for a, b in zip(plain, fast, strict=True)]
    return (
        f"{statistics.median(plain):.1f} | {statistics.median(fast):.1f} | {statistics.median(ratios):.2f}x "
        f"| {min(ratios):.2f} to {max(ratios):.2f} | {accepted} of {drafted}"
    )


def drafts(command: list[str], sources: dict[str, str], tasks: list[str], pairs: int) -> None:
    print("| task | drafts | off, tok/s | on, tok/s | ratio | range | accepted |\n" + "| --- " * 7 + "|")
    batch = [*command, "run", "--batch", "-", "--max-tokens", str(NEW_TOKENS)]
    with subprocess.Popen(batch, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as engine:
        for name, speculate in sources.items():
            answer(engine, "Hello", speculate, 0)
            for task in tasks:
                print(f"| {task} | {name} | {compare(engine, TASKS[task], speculate, pairs)} |", flush=True)


def sampling(command: list[str], answers: int) -> None:
    """In the chat, which times it, and which asks for runners-up. The time takes in turning the token into text."""
    print("| sampling | µs | a token, ms | share | range |\n" + "| --- " * 5 + "|")
    for name, setting in SETTINGS.items():
        options = ["--raw", "--speculate", "off", "--no-save", "--max-tokens", str(SAMPLED_TOKENS), *setting.split()]
        with chat([*command, *options], ROWS, COLUMNS) as user:
            screen = Terminal(user, ROWS, COLUMNS)
            screen.wait_for("F1")
            for _ in range(answers):
                user.send("The keeper of the lamp")
                screen.watch(0.1)
                user.send("\r")
                screen.wait_for("prompt tokens cached")
                user.send("\x0e")
                screen.watch(0.3)
            timed = [done for done in history(user)["answers"] if done["decode_tok_s"]]
        sampling_ms = [done["token_ms"]["sampling"] for done in timed]
        token_ms = [1e3 / done["decode_tok_s"] for done in timed]
        shares = [100 * part / whole for part, whole in zip(sampling_ms, token_ms, strict=True)]
        print(
            f"| {name} | {1e3 * statistics.median(sampling_ms):.0f} | {statistics.median(token_ms):.2f} "
            f"| {statistics.median(shares):.1f}% | {min(shares):.1f} to {max(shares):.1f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sconce", required=True)
    parser.add_argument("--model", help="the model that answers")
    parser.add_argument("--draft-model", help="a smaller one with the same vocabulary")
    parser.add_argument("--task", action="append", choices=TASKS, help="only this one; can be repeated")
    parser.add_argument("--temperature", default="0")
    parser.add_argument("--sampling", metavar="MODEL", help="the model on which to time sampling")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--pairs", type=int, default=PAIRS)
    args = parser.parse_args()
    if not (args.model or args.sampling):
        parser.error("give --model, --sampling or both")
    with tempfile.TemporaryDirectory() as home:
        os.environ["SCONCE_HOME"] = home
        command = [args.sconce, "--device", "cpu", "--threads", args.threads]
        if args.model:
            sources = {"n-grams": "ngram"} | ({"and a model": args.draft_model} if args.draft_model else {})
            answering = [*command, "-m", args.model, "--temperature", args.temperature]
            drafts(answering, sources, args.task or list(TASKS), args.pairs)
        if args.sampling:
            sampling([*command, "-m", args.sampling], args.pairs)


if __name__ == "__main__":
    main()
