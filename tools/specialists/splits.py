"""Checks that no name or wording of the test split occurs in training or in the dev split."""

from itertools import combinations

from cases import Split, expansions, wordings
from tasks import TASKS, Task

SPLITS: list[Split] = ["train", "dev", "test"]


def phrases(task: Task, split: Split) -> set[str]:
    return {
        phrase for templates in task.templates() for one in wordings(templates, split) for phrase in expansions(one)
    }


def check_splits() -> None:
    for name, task in TASKS.items():
        held = {split: phrases(task, split) | {word.lower() for word in task.names(split)} for split in SPLITS}
        for first, second in combinations(SPLITS, 2):
            if shared := held[first] & held[second]:
                raise SystemExit(f"The {first} and {second} splits of {name} share {sorted(shared)}.")
