"""Judges a query by running it beside the reference on seeded tables."""

import re
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from itertools import permutations
from random import Random

Tables = dict[str, dict[str, str]]
"""The role of each column of each table."""
Row = tuple[object, ...]

ROWS = 120
PARENTS = 8
SEEDS = range(3)
MAX_STEPS = 5_000_000
MAX_COLUMNS = 12
STATEMENT = re.compile(r"\b(SELECT|WITH \w+ AS|INSERT INTO|UPDATE \w+ SET|DELETE FROM)\b.*?(;|\n\n|`\s|`$|$)", re.S)


def extract(reply: str) -> str:
    """The first statement, wherever in fences or prose it stands."""
    fence = re.search(r"```\w*\n(.*?)(```|$)", reply, re.S)
    text = fence[1] if fence else reply
    statement = STATEMENT.search(text)
    return (statement[0] if statement else text).strip().rstrip("`")


def column(role: str, reference: str, rng: Random) -> list[object]:
    """Values on, around and far from the reference's constants, so that a wrong condition gives other rows."""
    words = [*re.findall(r"'%?([A-Za-z][A-Za-z ]*)%?'", reference), "ash", "birch", "cedar", "elm", "fir", "oak"]
    if role == "id":
        return list(range(1, ROWS + 1))
    if role == "key":
        return [rng.randint(1, PARENTS) for _ in range(ROWS)]
    if role == "name":
        return [*words, *(f"parent {index}" for index in range(ROWS))]
    if role == "category":
        rare = [f"rare {size}" for size in (1, 2, 3, 4, 5, 6) for _ in range(size)]
        return [*rare, None, None, *rng.choices(words, [2**-index for index in range(len(words))], k=ROWS)]
    if role == "label":
        forms = ["{} {}", "{1} {0}", "{1} {0} {1}"]
        return [rng.choice(forms).format(rng.choice(words), rng.randrange(30)) for _ in range(ROWS)]
    if role == "number":
        marks = [int(mark) for mark in re.findall(r"(?<![\w'.-])\d+(?![\w'.-])", reference)]
        return [*marks, *(round(rng.uniform(0, 2) ** 2 * rng.choice(marks or [500]), 3) for _ in range(ROWS))]
    centres = [datetime.now(UTC).date()]
    for year, month, day in re.findall(r"'(\d{4})(?:-(\d\d))?(?:-(\d\d))?'", reference):
        centres = [date(int(year), int(month or 6), int(day or 15))]
    offsets = [0, *rng.sample(range(1, 100), 50), *rng.sample(range(100, 700), ROWS)]
    if "ORDER BY" not in reference:
        # Several rows a day tell a sum from a mean, but would be ties to a sort.
        offsets[1:1] = offsets[:10] * 3
    signs = [-1, 1] if "'20" in reference else [-1]
    return [str(centres[0] + timedelta(rng.choice(signs) * offset)) for offset in offsets]


def authorize(action: int, *_: object) -> int:
    """ATTACH and VACUUM INTO are how a query would reach the disk."""
    return sqlite3.SQLITE_DENY if action in (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_PRAGMA) else sqlite3.SQLITE_OK


def run(tables: Tables, reference: str, query: str, seed: int) -> tuple[list[str], list[Row]]:
    """The query's column names and rows or, where the reference writes, those of the table afterwards."""
    rng = Random(seed)
    with closing(sqlite3.connect(":memory:")) as database:
        for name, columns in tables.items():
            values = [column(role, reference, rng)[:ROWS] for role in columns.values()]
            if "name" not in columns.values():
                values = [rng.sample(one, ROWS) for one in values]
            rows = list(zip(*values, strict=True))
            database.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
            database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))})", rows)
        database.set_authorizer(authorize)
        database.set_progress_handler(lambda: 1, MAX_STEPS)
        cursor = database.execute(query)
        if not reference.startswith("SELECT"):
            cursor = database.execute(f"SELECT * FROM {next(iter(tables))}")
        rows = [tuple(round(v, 2) if isinstance(v, float) else v for v in row) for row in cursor.fetchmany(10 * ROWS)]
        return [entry[0] for entry in cursor.description or []], rows


def needed(tables: Tables, reference: str, names: list[str]) -> list[int]:
    """The reference's columns that an answer must have: a label can stand for `*`, and a period has many spellings."""
    if re.match(r"SELECT (\w+\.)?\*", reference):
        roles = {name: role for columns in tables.values() for name, role in columns.items()}
        return [next(index for index, name in enumerate(names) if roles[name] in ("label", "name"))]
    return [index for index, name in enumerate(names) if name not in ("day", "month", "year")]


def same_rows(tables: Tables, reference: str, reply: str) -> bool:
    """Extra columns and any order of columns pass. The order of rows counts where the reference sorts."""

    def project(rows: list[Row], indexes: tuple[int, ...]) -> list[Row]:
        kept = [tuple(float(v) if isinstance(v := row[index], int) else v for index in indexes) for row in rows]
        return kept if "ORDER BY" in reference else sorted(kept, key=repr)

    for seed in SEEDS:
        names, expected = run(tables, reference, reference, seed)
        try:
            given_names, given = run(tables, reference, extract(reply), seed)
        except (sqlite3.Error, ValueError):
            return False
        indexes = tuple(needed(tables, reference, names))
        if not reference.startswith("SELECT"):
            choices = [indexes]
        else:
            choices = list(permutations(range(min(len(given_names), MAX_COLUMNS)), len(indexes)))
        if not any(project(given, choice) == project(expected, indexes) for choice in choices):
            return False
    return True
