"""What the three tasks share: cases, chats, and phrase templates that are split before anything is generated."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, Literal, TypeVar

Split = Literal["train", "dev", "test"]
T = TypeVar("T")

BASE_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
BUNDLED = Path(__file__).resolve().parents[2] / "specialists"
CHOICE = re.compile(r"\[([^\[\]]*\|[^\[\]]*)\]")
SLOT = re.compile(r"<(\w+)>")


@dataclass(frozen=True)
class Case:
    kind: str
    request: str
    answer: str
    accepts: Callable[[str], bool]
    follow_up: "Case | None" = None
    """A next request that makes sense only after this one."""


@dataclass(frozen=True)
class Turn:
    request: str
    answer: str
    learnt: bool = True


@dataclass(frozen=True)
class Chat:
    system: str
    turns: list[Turn]


def load(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "data" / f"{name}.toml").read_text(encoding="utf-8"))


def wordings(templates: str, split: Split) -> list[str]:
    """Of templates separated by ` ; `, the last is the test split's and the one before it the dev split's."""
    *train, dev, test = (template.strip() for template in re.split(r"\s;\s", templates))
    return {"train": train, "dev": [dev], "test": [test]}[split]


def expansions(template: str) -> Iterator[str]:
    """Every reading of the template's `[this|that]` choices."""
    if not (choice := CHOICE.search(template)):
        yield " ".join(template.lower().split())
        return
    for option in choice[1].split("|"):
        yield from expansions(template[: choice.start()] + option + template[choice.end() :])


def choose(template: str, rng: Random) -> str:
    while CHOICE.search(template):
        template = CHOICE.sub(lambda choice: rng.choice(choice[1].split("|")), template)
    return template


def fill(template: str, slots: Mapping[str, str]) -> str:
    return SLOT.sub(lambda slot: slots[slot[1]], template)


def tidy(text: str) -> str:
    return re.sub(r" ([,?])", r"\1", " ".join(text.split()))


def deal(items: Sequence[T], rng: Random) -> Iterator[T]:
    """The items in shuffled rounds, so that a short run still meets each equally often."""
    while True:
        yield from rng.sample(items, len(items))


def roughen(template: str, rng: Random) -> str:
    """The template as someone might type it. Its slots are still empty, so no name is harmed."""
    question = re.match(r"(how|what|which|who|where|is|are|do|does|can|any)\b", template, re.IGNORECASE)
    words = list(re.finditer(r"(?<![<\w])[a-z]{5,}(?![>\w])", template))
    if words and rng.random() < 0.08:
        word = rng.choice(words)
        at = rng.randrange(word.start() + 1, word.end() - 1)
        template = template[:at] + rng.choice([template[at + 1] + template[at], template[at + 1]]) + template[at + 2 :]
    if rng.random() < 0.5:
        template = template[0].upper() + template[1:]
    return template + (("?" if question else ".") if rng.random() < 0.45 else "")
