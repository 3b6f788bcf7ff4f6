"""Measures a chat of ten windows, and the reopening of one, and prints Markdown tables.

    python3 benches/long_chats.py --sconce target/release/sconce --text book.txt 360M-Q8_0.gguf

The text is any real prose of at least 100,000 characters. The facts are model-written. Run nothing else meanwhile.
"""

import argparse
import os
import statistics
import tempfile
import textwrap
import time
from pathlib import Path

from warm import PAIRS, Engine, first_tokens, spread

WINDOW, WINDOWS, REOPENED_TOKENS = 2048, 10, 4000
# What is said in the first turns, the question at the end, and the word that answers it.
FACTS = [
    ("By the way, my dog is called Biscuit.", "What is the name of my dog?", "Biscuit"),
    ("I grew up in Tromsø, far in the north.", "Where did I spend my childhood?", "Tromsø"),
    ("I can't eat hazelnuts, they give me a rash.", "Which food am I allergic to?", "hazelnut"),
    ("My locker at the gym is number 4817.", "What's my locker number?", "4817"),
    ("For a living I repair violins.", "What is my job?", "violin"),
    ("We are flying to Madagascar for our honeymoon.", "Where do we travel after the wedding?", "Madagascar"),
    ("My sister Ingrid is visiting next week.", "Remind me what my sister is called.", "Ingrid"),
    ("I drive an old green Volvo.", "What make is my car?", "Volvo"),
    ("The rent is due on the 23rd of each month.", "When do I have to pay the landlord?", "23"),
    ("On Thursdays I have my fencing lesson.", "Which sport am I learning?", "fencing"),
]
# Recall's constants were chosen with those in view. These only measure them.
HELD_OUT = [
    ("My manager is a man named Okonkwo.", "Who is my boss?", "Okonkwo"),
    ("I take my coffee black, with one spoon of honey.", "How do I like my coffee sweetened?", "honey"),
    ("We painted the nursery a pale yellow.", "What colour is the baby's room?", "yellow"),
    ("The novel I love most is Middlemarch.", "Which book is my favourite?", "Middlemarch"),
    ("I have been studying Hungarian for two years.", "What foreign language do I know?", "Hungarian"),
    ("The spare key is under the blue flowerpot.", "Where did I hide the key?", "flowerpot"),
    ("My dentist appointment is on 14 May.", "When am I getting my teeth checked?", "14"),
    ("I keep my savings at the Northgate credit union.", "Which bank has my money?", "Northgate"),
    ("This year I planted rhubarb in the allotment.", "What am I growing in my garden?", "rhubarb"),
    ("Spiders have terrified me since I was small.", "What am I afraid of?", "spider"),
]


def turn(asked: str, answered: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": asked}, {"role": "assistant", "content": answered}]


def long_chat(sconce: str, options: list[str], text: str, is_timed: bool) -> None:
    """The model's answers are timed, and the text's own next words then take their place in the chat."""
    first = [said for said, _, _ in FACTS + HELD_OUT]
    messages = [message for said in first for message in turn(said, "Thanks, I will keep that in mind.")]
    pieces = textwrap.wrap(text, 400)
    with Engine(sconce, *options, "--context", str(WINDOW)) as engine:
        measured = []
        for asked, answered in zip(pieces[::2], pieces[1::2], strict=False):
            messages += turn(asked, answered)
            if is_timed:
                started = time.perf_counter()
                done = engine.ask(messages=messages[:-1], max_tokens=32, chat="long")
                is_rebuilt = done["cached_tokens"] < done["prompt_tokens"] / 4
                measured.append((time.perf_counter() - started, engine.resident_mib(), is_rebuilt))
        if is_timed:
            print_turns(measured)
        print("\n| facts | of | recalled | in the answer |\n| --- | --- | --- | --- |")
        for name, facts in [("tuning", FACTS), ("held out", HELD_OUT)]:
            recalled = answered_right = 0
            for said, question, word in facts:
                asking = [*messages, {"role": "user", "content": question}]
                done = engine.ask(messages=asking, max_tokens=32, chat="long")
                recalled += any(one["text"] == said for one in done.get("recalled", []))
                answered_right += word.lower() in done["text"].lower()
            print(f"| {name} | {len(facts)} | {recalled} | {answered_right} |", flush=True)


def print_turns(measured: list[tuple[float, float, bool]]) -> None:
    print("| windows | mean s a turn | rebuilds of the cache | MiB at its end |\n| --- | --- | --- | --- |")
    for fifth in range(5):
        own = measured[len(measured) * fifth // 5 : len(measured) * (fifth + 1) // 5]
        times, memory, rebuilds = zip(*own, strict=True)
        windows, rebuilt = f"{2 * fifth + 1} and {2 * fifth + 2}", f"{sum(rebuilds)} in {len(times)} turns"
        print(f"| {windows} | {statistics.mean(times):.2f} | {rebuilt} | {memory[-1]:,.0f} |")


def reopening(sconce: str, options: list[str], text: str) -> None:
    pieces = textwrap.wrap(text, 1600)
    messages = [message for pair in zip(pieces[::2], pieces[1::2], strict=False) for message in turn(*pair)]

    def first_token(question: str, chat: str | None) -> tuple[float, int]:
        with Engine(sconce, *options) as engine:
            done = engine.ask(messages=[*messages, {"role": "user", "content": question}], max_tokens=1, chat=chat)
            return done["first_token_ms"], done["prompt_tokens"]

    _, tokens = first_token("Go on.", "reopened")
    times: dict[str | None, list[float]] = {"reopened": [], None: []}
    for pair in range(PAIRS):
        for chat in sorted(times, key=bool, reverse=bool(pair % 2)):
            times[chat].append(first_token(f"{pair + 2} sentences, please: what was that about?", chat)[0])
    ratios = [again / saved for again, saved in zip(times[None], times["reopened"], strict=True)]
    print(f"| first token of {tokens:,}, read again | from disk | ratio |\n| --- | --- | --- |")
    print(f"| {spread(times[None], 0, ' ms')} | {spread(times['reopened'], 0, ' ms')} | {spread(ratios, 0, 'x')} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--sconce", required=True)
    parser.add_argument("--text", required=True, type=Path)
    parser.add_argument("--threads", default="2")
    parser.add_argument("--only", choices=["long", "facts", "reopening"])
    args = parser.parse_args()
    options, text = (
        ["-m", args.model, "--threads", args.threads],
        " ".join(args.text.read_text(encoding="utf-8").split()),
    )
    with tempfile.TemporaryDirectory() as home:
        os.environ["SCONCE_HOME"] = home
        if args.only != "reopening":
            whole = first_tokens(args.sconce, args.model, text, WINDOW * WINDOWS)
            long_chat(args.sconce, options, whole, args.only != "facts")
        if args.only in (None, "reopening"):
            reopening(args.sconce, options, first_tokens(args.sconce, args.model, text, REOPENED_TOKENS + 200))


if __name__ == "__main__":
    main()
