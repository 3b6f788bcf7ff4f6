"""Measures frames, keys, searches and pastes in long chats and among many. Needs Linux.

python3 benches/responsiveness.py --sconce target/release/sconce MODEL [--only PART ...]
"""

import argparse
import math
import os
import random
import signal
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice, pairwise

import sample_chats
import switching
import warm
from chat import chat
from dashboard import history
from sample_chats import UNFINISHED, WORDS
from terminal import PATIENCE_S, Terminal
from versus import whole

ROWS, COLUMNS = 60, 200
LENGTHS = (50, 5000)
FRAMES, KEYS, RUNS = 200, 200, 9
PAIRS, NEW_TOKENS, ANSWER_S = 9, 96, 2
CHATS, PASTE_BYTES = 10_000, 1 << 20
CONTINUE, FIND, LIST, NEW_CHAT, CUT_LINE, BACKSPACE = "\x1bc", "\x13", "\x0f", "\x0e", "\x15", "\x7f"
PAGE_UP, PAGE_DOWN, BOTTOM, ESCAPE = "\x1b[5~", "\x1b[6~", "\x1b[1;5F", "\x1b"
TYPED = "Why does the keeper trim the wick? "
SPREAD = ("milliseconds", "median", "99th percentile", "worst")
QUERIES = {
    "a rare word": WORDS[-1],
    "the commonest word": WORDS[0],
    "one letter": "b",
    "three letters": WORDS[70][:3],
    "three words": f"{WORDS[3]} {WORDS[60]} {WORDS[900]}",
    "the five commonest words": " ".join(WORDS[:5]),
    "the ten commonest words": " ".join(WORDS[:10]),
}


@dataclass(frozen=True)
class Setup:
    sconce: str
    model: str

    def command(self) -> list[str]:
        return [self.sconce, "-m", self.model, "--threads", "2"]

    @contextmanager
    def chat(self, *flags: str, most_tokens: int = 4000) -> Iterator[Terminal]:
        command = [
            *self.command(),
            "--temperature",
            "0",
            "--speculate",
            "off",
            "--max-tokens",
            str(most_tokens),
            *flags,
        ]
        with chat(command, ROWS, COLUMNS) as user:
            screen = Terminal(user, ROWS, COLUMNS)
            screen.wait_for("avx|neon|portable")
            screen.watch(0.3)
            yield screen

    def save(self, messages: int, unfinished: str) -> None:
        earlier = sample_chats.conversation(random.Random(0), messages - 2)
        sample_chats.save(self.sconce, self.model, [[*earlier, "List all 1,000 lamps.", UNFINISHED[unfinished]]])


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def report(what: str, values_ms: list[float]) -> None:
    ordered = sorted(values_ms)
    high = f"{ordered[math.ceil(0.99 * len(ordered)) - 1]:.1f}" if len(ordered) >= 100 else ""
    row(what, f"{statistics.median(ordered):.1f}", high, f"{ordered[-1]:.1f}")


@contextmanager
def streaming(screen: Terminal) -> Iterator[None]:
    screen.user.send(CONTINUE)
    screen.wait_for(r"\d tokens · [\d.]+ tok/s")
    yield
    screen.watch(0.1)
    if not screen.shows("Esc stop"):
        raise SystemExit("The answer ended before the measurement did.")
    screen.user.send(ESCAPE)
    screen.watch(0.3)


def frames_ms(screen: Terminal) -> list[float]:
    used = []
    for _ in range(FRAMES + 1):
        screen.next_frame()
        # The system adds up a thread's time when it goes to sleep.
        screen.watch(0.01)
        used.append(screen.drawing_ms())
    return [after - before for before, after in pairwise(used)]


def keys_ms(screen: Terminal, keys: str | list[str], look: Callable[[], object]) -> list[float]:
    """The gaps are uneven, so that keys fall anywhere between two frames."""
    waits = []
    for key in islice(cycle(keys), KEYS):
        screen.watch(random.uniform(0.01, 0.05))
        waits.append(screen.key_ms(key, look))
    return waits


def typing_ms(screen: Terminal, keys: str = TYPED) -> list[float]:
    waits = keys_ms(screen, keys, lambda: screen.cursor)
    screen.user.send(CUT_LINE)
    return waits


def paging_ms(screen: Terminal, pages: int) -> list[float]:
    # Until the view has left the end, the answer moves it too.
    screen.user.send(2 * PAGE_UP)
    screen.watch(0.1)
    keys = [PAGE_UP] * pages + [PAGE_DOWN] * pages
    waits = keys_ms(screen, keys, lambda: [row[: COLUMNS // 2] for row in screen.rows[2:20]])
    screen.user.send(BOTTOM)
    return waits


def finding_ms(screen: Terminal) -> list[float]:
    """The query goes from a letter that is everywhere to words that are nowhere, and back."""
    screen.user.send(FIND)
    screen.watch(0.1)
    query = f"{WORDS[5000]} {WORDS[1]}"
    waits = typing_ms(screen, query + BACKSPACE * len(query))
    screen.user.send(ESCAPE)
    return waits


def opening_ms(setup: Setup) -> float:
    with setup.chat() as screen:
        screen.user.send(LIST)
        screen.wait_for(" 1 of ")
        screen.watch(0.1)
        return screen.key_ms("\r", lambda: screen.shows("left out|Step 4") and not screen.shows("Type to search"))


def long_chats(setup: Setup) -> None:
    heading(*SPREAD)
    for messages in LENGTHS:
        setup.save(messages, "markdown")
        report(f"{messages:,} messages: opening", [opening_ms(setup) for _ in range(3)])
        with setup.chat("--continue") as screen:
            with streaming(screen):
                report(f"{messages:,} messages: a frame", frames_ms(screen))
                report(f"{messages:,} messages: typing", typing_ms(screen))
                report(f"{messages:,} messages: paging", paging_ms(screen, messages // 5))
                report(f"{messages:,} messages: a key in Find", finding_ms(screen))
            report(f"{messages:,} messages: typing while it reads ahead", typing_ms(screen))


def long_blocks(setup: Setup) -> None:
    heading(*SPREAD)
    for block in ("table", "list", "bracket"):
        setup.save(LENGTHS[0], block)
        with setup.chat("--continue") as screen, streaming(screen):
            report(f"a frame in a long {block}", frames_ms(screen))


def searches(setup: Setup) -> None:
    heading(*SPREAD)
    rng = random.Random(0)
    sample_chats.save(setup.sconce, setup.model, (sample_chats.conversation(rng, 10) for _ in range(CHATS)))
    with setup.chat() as screen:

        def listing_ms(keys: str) -> float:
            screen.watch(0.05)
            return screen.key_ms(keys, lambda: screen.shows(r" 1 of \d"))

        def find_nothing(keys: str) -> None:
            screen.user.send(keys)
            screen.wait_for("Nothing matches")

        report("the first list", [listing_ms(LIST)])
        for what, query in QUERIES.items():
            pasted, typed = [], []
            for _ in range(RUNS):
                find_nothing(CUT_LINE + "q")
                pasted.append(listing_ms(CUT_LINE + bracketed(query)))
                # A list can look the same after one more letter, so the key takes back a letter that matched nothing.
                find_nothing("q")
                typed.append(listing_ms(BACKSPACE))
            report(f"{what}, typed", typed)
            report(f"{what}, pasted", pasted)


def bracketed(text: str) -> str:
    return f"\x1b[200~{text}\x1b[201~"


def standstill_ms(screen: Terminal, keys: str, outcome: str) -> tuple[float, float]:
    """The longest gap between frames, with a resize asking for each, and the time until `outcome` shows."""
    writer = threading.Thread(target=screen.user.send, args=[keys])
    times, shown = [time.perf_counter()], math.inf
    writer.start()
    while times[-1] < shown + 0.3:
        os.kill(screen.user.pid, signal.SIGWINCH)
        times.append(screen.until(lambda: True))
        if screen.shows(outcome):
            shown = min(shown, times[-1])
        elif times[-1] > times[0] + PATIENCE_S:
            raise SystemExit(f"The chat did not show {outcome!r}.")
    writer.join()
    return max(after - before for before, after in pairwise(times)) * 1e3, (shown - times[0]) * 1e3


def paste_ms(setup: Setup, keys: str) -> list[float]:
    with setup.chat() as screen:
        pasted = standstill_ms(screen, keys, "END")
        next_key = screen.key_ms("x", lambda: screen.cursor)
        screen.watch(0.1)
        return [*pasted, next_key, *standstill_ms(screen, "\r", "back in the input")]


def pastes(setup: Setup) -> None:
    heading("the worst of 3, in ms", "still", "shown", "next key", "Enter: still", "Enter: refused")
    for kind, text in sample_chats.pastes(PASTE_BYTES).items():
        for how, keys in (("bracketed", bracketed(text + " END")), ("as keys", text + " END")):
            runs = [paste_ms(setup, keys) for _ in range(3)]
            row(f"{kind}, {how}", *(f"{max(values):.0f}" for values in zip(*runs, strict=True)))


def engine_speed(setup: Setup) -> None:
    """Both sides stay loaded throughout, and take turns."""
    heading("what", "median", "range")
    prompt, plain = UNFINISHED["table"].partition(" 20 ")[0], []
    with warm.warm_engine(setup.command()) as engine, setup.chat("--raw", most_tokens=NEW_TOKENS) as screen:
        for pair in range(PAIRS):
            for is_chat in (True, False) if pair % 2 else (False, True):
                screen.user.pause(0.3)
                if is_chat:
                    screen.user.send(NEW_CHAT + bracketed(prompt))
                    screen.user.enter("", 0)
                    screen.user.wait_for(switching.ANSWER_STARTS)
                    screen.user.pause(ANSWER_S)
                else:
                    plain.append(switching.answer(engine, [], prompt, NEW_TOKENS))
        pairs = zip(history(screen.user)["answers"], plain, strict=True)
    speeds = [[whole(done["completion_tokens"], NEW_TOKENS, done["decode_tok_s"]) for done in pair] for pair in pairs]
    warm.report("decoding in the chat, of `sconce run`'s speed", [100 * ours / run for ours, run in speeds], "%")


PARTS = {"chats": long_chats, "blocks": long_blocks, "searches": searches, "pastes": pastes, "speed": engine_speed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--sconce", required=True)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    for part in args.only:
        with tempfile.TemporaryDirectory() as home:
            os.environ["SCONCE_HOME"] = home
            PARTS[part](Setup(args.sconce, os.path.abspath(args.model)))


if __name__ == "__main__":
    main()
