"""Sets training cases in the chats where a specialist will meet them."""

from collections.abc import Iterator
from random import Random

from cases import Case, Chat, Turn, choose, fill, load
from tasks import TASKS

DATA = load("chats")


def earlier_turn(task: str, rng: Random) -> Turn:
    """A turn about something else, or a request answered in the base model's wordy way."""
    if rng.random() < 0.65:
        request, answer = rng.choice(DATA["other_turns"])
        return Turn(request, answer, learnt=False)
    case = next(TASKS[task].cases("train", rng))
    frame = choose(rng.choice(DATA["wordy"]), rng)
    return Turn(case.request, fill(frame, {"answer": case.answer}), learnt=False)


def turns(case: Case) -> list[Turn]:
    return [Turn(case.request, case.answer), *(turns(case.follow_up) if case.follow_up else [])]


def batches(task: str, system: str, size: int, rng: Random) -> Iterator[list[Chat]]:
    """Batches of `size` cases. The chats of one share their opening, which packing then computes once."""
    cases = TASKS[task].cases("train", rng)
    while True:
        opening = rng.choice(DATA["systems"]) if rng.random() < 0.12 else system
        earlier = [earlier_turn(task, rng)] if rng.random() < 0.25 else []
        chats: list[Chat] = []
        for _ in range(size):
            if chats and rng.random() < 0.15:
                chats[-1].turns.extend(turns(next(cases)))
            else:
                chats.append(Chat(opening, earlier + turns(next(cases))))
        yield chats
