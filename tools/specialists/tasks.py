"""The three specialists' tasks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random

import commit
import shell
import sql
from cases import Case, Split


@dataclass(frozen=True)
class Task:
    cases: Callable[[Split, Random], Iterator[Case]]
    templates: Callable[[], list[str]]
    names: Callable[[Split], set[str]]
    instruction: str
    """The system message that tells the base model what is wanted."""
    steps: int


TASKS = {
    "sql": Task(
        sql.cases,
        sql.templates,
        sql.names,
        "You translate the user's request into one SQLite query. Use the table and column names that the user gives. "
        "Reply with the query only, with no explanation.",
        steps=420,
    ),
    "shell": Task(
        shell.cases,
        shell.templates,
        shell.names,
        "You translate the user's request into one Linux shell command, to be run with bash in the current directory. "
        "Reply with the command only, with no explanation.",
        steps=400,
    ),
    "commit": Task(
        commit.cases,
        commit.templates,
        commit.names,
        "You write the git commit message for the user's change. Reply with one line of at most 72 characters that "
        "starts with an imperative verb (Add, Remove, Rename, Fix, Update...) and names what changed. No explanation.",
        steps=120,
    ),
}
