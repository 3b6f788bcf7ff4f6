"""Questions about tables, with their SQLite queries."""

import calendar
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from random import Random

from cases import SLOT, Case, Split, choose, deal, fill, load, roughen, tidy, wordings
from sql_check import Tables, same_rows

DATA = load("sql")
JOIN = "FROM <t> JOIN <p> ON <p>.id = <t>.<key>"
QUERIES = {
    "all": "SELECT * FROM <t><f>",
    "column": "SELECT <a> FROM <t><f>",
    "columns": "SELECT <a>, <n> FROM <t><f>",
    "count": "SELECT COUNT(*) FROM <t><f>",
    "distinct": "SELECT DISTINCT <c> FROM <t>",
    "count_distinct": "SELECT COUNT(DISTINCT <c>) FROM <t>",
    "aggregate": "SELECT <agg>(<n>) FROM <t><f>",
    "group": "SELECT <c>, <agg>(<n>) FROM <t><f> GROUP BY <c>",
    "count_group": "SELECT <c>, COUNT(*) FROM <t><f> GROUP BY <c>",
    "period": "SELECT strftime('<format>', <d>) AS <period>, <agg>(<n>) FROM <t><f> GROUP BY <period>",
    "count_period": "SELECT strftime('<format>', <d>) AS <period>, COUNT(*) FROM <t><f> GROUP BY <period>",
    "top": "SELECT * FROM <t><f> ORDER BY <n> <order> LIMIT <k>",
    "best": "SELECT * FROM <t><f> ORDER BY <n> <order> LIMIT 1",
    "latest": "SELECT * FROM <t><f> ORDER BY <d> <order> LIMIT <k>",
    "sorted": "SELECT * FROM <t><f> ORDER BY <n> <order>",
    "having": "SELECT <c> FROM <t> GROUP BY <c> HAVING COUNT(*) > <k>",
    "having_aggregate": "SELECT <c> FROM <t> GROUP BY <c> HAVING <agg>(<n>) > <x>",
    "commonest": "SELECT <c> FROM <t> GROUP BY <c> ORDER BY COUNT(*) DESC LIMIT 1",
    "best_group": "SELECT <c> FROM <t> GROUP BY <c> ORDER BY <mean>(<n>) <order> LIMIT 1",
    "top_groups": "SELECT <c> FROM <t> GROUP BY <c> ORDER BY <mean>(<n>) DESC LIMIT <k>",
    "duplicates": "SELECT <a> FROM <t> GROUP BY <a> HAVING COUNT(*) > 1",
    "above_average": "SELECT * FROM <t> WHERE <n> <side> (SELECT AVG(<n>) FROM <t>)",
    "join": f"SELECT <t>.<a>, <p>.name {JOIN}",
    "join_filter": f"SELECT <t>.* {JOIN} WHERE <p>.name = '<who>'",
    "join_count": f"SELECT <p>.name, COUNT(*) {JOIN} GROUP BY <p>.id",
    "join_aggregate": f"SELECT <p>.name, <agg>(<t>.<n>) {JOIN} GROUP BY <p>.id",
    "join_top": f"SELECT <p>.name {JOIN} GROUP BY <p>.id ORDER BY <mean>(<t>.<n>) DESC LIMIT <k>",
    "unmatched": "SELECT * FROM <p> WHERE NOT EXISTS (SELECT 1 FROM <t> WHERE <t>.<key> = <p>.id)",
    "delete": "DELETE FROM <t><f>",
    "update": "UPDATE <t> SET <c> = '<v>'<f>",
    "raise": "UPDATE <t> SET <n> = <n> * <factor><f>",
    "insert": "INSERT INTO <t> (<a>, <n>) VALUES ('<who>', <x>)",
}
CONDITIONS = {
    "equal": "<c> = '<v>'",
    "unequal": "<c> != '<v>'",
    "either": "<c> IN ('<v>', '<w>')",
    "more": "<n> > <x>",
    "less": "<n> < <x>",
    "at_least": "<n> >= <x>",
    "at_most": "<n> <= <x>",
    "between": "<n> BETWEEN <x> AND <y>",
    "missing": "<c> IS NULL",
    "present": "<c> IS NOT NULL",
    "starts": "<a> LIKE '<text>%'",
    "ends": "<a> LIKE '%<text>'",
    "contains": "<a> LIKE '%<text>%'",
    "id": "id = <x>",
    "year": "strftime('%Y', <d>) = '<year>'",
    "month": "strftime('%Y-%m', <d>) = '<year>-<month>'",
    "after": "<d> > '<date>'",
    "before": "<d> < '<date>'",
    "recent": "<d> >= date('now', '-<days> days')",
    "week": "<d> >= date('now', '-7 days')",
    "today": "date(<d>) = date('now')",
    "this_year": "<d> >= date('now', 'start of year')",
    "this_month": "<d> >= date('now', 'start of month')",
    "stale": "<d> < date('now', '-<days> days')",
}
COMMON_SHAPES = [
    "join",
    "join_count",
    "join_aggregate",
    "count_period",
    "columns",
    "best",
    "all",
    "all",
    "count",
    "count",
    "aggregate",
    "group",
    "group",
    "count_group",
    "period",
    "top",
    "top",
]
COMMON_FILTERS = [
    "equal",
    "equal",
    "equal",
    "equal",
    "equal",
    "more",
    "more",
    "less",
    "contains",
    "month",
    "year",
    "year",
    "recent",
]
AGGREGATES = {
    "SUM": "[total|total|sum of]",
    "AVG": "[average|average|avg|mean]",
    "MAX": "[maximum|max|highest]",
    "MIN": "[minimum|min|lowest]",
}
COUNTS = {2: "two", 3: "three", 4: "four", 5: "five", 6: "six", 10: "ten", 20: "twenty"}
TYPES = {"label": "[TEXT|VARCHAR(80)]", "category": "TEXT", "number": "[INTEGER|REAL|INT]", "date": "[TEXT|DATE]"}


@dataclass
class Draw:
    """One choice of names and values: as the request says them, and as the query writes them."""

    said: dict[str, str]
    written: dict[str, str]
    roles: dict[str, str]
    """The role of each column that the table may have."""


def plural(word: str) -> str:
    return re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|x|ch)$", r"\1e", word)) + "s"


def draw(table: str, split: Split, rng: Random) -> Draw:
    names, *columns, parents = table.split("; ")
    options = [[(option + "~~~").split("~") for option in group.split(", ")] for group in columns]
    roles = {option[0]: role for role, group in zip(TYPES, options, strict=True) for option in group}
    label, category, number, date = (rng.choice(group) for group in options)
    (t, one), (p, pone) = names.split("/"), parents.split("/")
    v, w, who, text = rng.sample(DATA["values"][split].split(", "), 4)
    x, year, month = (
        rng.choice([rng.randint(4, 99), rng.randint(1, 9) * 10 ** rng.randint(1, 4)]),
        rng.randint(2015, 2026),
        rng.randint(1, 12),
    )
    k, percent, high = rng.choice(list(COUNTS)), rng.choice([3, 5, 10, 15, 20]), rng.random() < 0.65
    agg, mean = rng.choice(["SUM", "SUM", "AVG", *AGGREGATES]), rng.choice(["SUM", "AVG"])
    period, form = rng.choice([("month", "%Y-%m"), ("month", "%Y-%m"), ("year", "%Y"), ("day", "%Y-%m-%d")])
    written = {"t": t, "p": p, "key": f"{pone}_id", "a": label[0], "c": category[0], "n": number[0], "d": date[0]}
    written |= {"v": v, "w": w, "who": who, "text": text, "x": str(x), "y": str(x * rng.randint(2, 5)), "k": str(k)}
    written |= {"year": str(year), "month": f"{month:02}", "date": f"{year}-{month:02}-{rng.randint(1, 28):02}"}
    written |= {"days": str(rng.choice([7, 14, 30, 60, 90])), "factor": str((100 + percent) / 100), "agg": agg}
    written |= {"mean": mean, "period": period, "format": form}
    written |= {"order": "DESC" if high else "ASC", "side": ">" if high else "<"}

    said = written | {slot: written[slot].replace("_", rng.choice(" _ ")) for slot in "tacnd"}
    said |= {
        slot: choose("[<>|<>|'<>'|\"<>\"]", rng).replace("<>", written[slot]) for slot in ("v", "w", "who", "text")
    }
    said |= {"one": one, "pone": pone, "cs": plural(said["c"]), "as": plural(said["a"]), "did": date[1]}
    said |= {"k": rng.choice([str(k), str(k), COUNTS[k]]), "month": calendar.month_name[month], "percent": str(percent)}
    said |= {"periodly": period.replace("day", "dai") + "ly", "est": number[2 if high else 3], "synonym": number[1]}
    choices = {
        "agg": AGGREGATES[agg],
        "mean": AGGREGATES[mean],
        "top": "top" if high else "bottom",
        "most": "[highest|largest|most|greatest]" if high else "[lowest|smallest|least]",
        "newest": "[newest|latest|most recent]" if high else "[earliest|first]",
        "side": "[above|higher than]" if high else "[below|lower than]",
        "direction": "[descending|desc|, highest first|from high to low]" if high else "[ascending||, lowest first]",
    }
    return Draw(said | {slot: choose(choice, rng) for slot, choice in choices.items()}, written, roles)


def describe(tables: Tables, split: Split, rng: Random) -> str:
    """The schema as signatures, as CREATE TABLE, or in prose."""
    style = rng.random()
    parts = []
    for name, columns in rng.sample(list(tables.items()), len(tables)):
        if style < 0.62:
            parts.append(f"{name}({', '.join(columns)})")
        elif style < 0.78:
            typed = (f"{column} {choose(TYPES.get(role, 'INTEGER'), rng)}" for column, role in columns.items())
            parts.append(f"CREATE TABLE {name} ({', '.join(typed)});")
        else:
            prose = choose(rng.choice(wordings(DATA["frames"]["prose"], split)), rng)
            parts.append(tidy(fill(prose, {"t": name, "columns": ", ".join(columns)})))
    return ("\n" if parts[0].endswith(";") else rng.choice([", ", " and "])).join(parts)


def pick_filters(shape: str, filters: Iterator[str], rng: Random) -> list[str]:
    if "<f>" not in QUERIES[shape]:
        return []
    if "period" in shape:
        return rng.choice([[], [], ["year"], ["year"], ["equal"]])
    chance = {"all": 0.97, "delete": 1, "update": 1, "count": 0.85, "column": 0.8, "aggregate": 0.6}.get(shape, 0.3)
    if rng.random() > chance:
        return []
    first = next(filters)
    if first == "id" and shape not in ("all", "column", "columns", "delete", "update"):
        return ["equal"]
    return ["equal", first] if "<c>" not in CONDITIONS[first] and first != "id" and rng.random() < 0.2 else [first]


def make(shape: str, filters: list[str], split: Split, rng: Random) -> Case | None:
    """A case, or None where the draw does not suit the wording."""
    table = rng.choice(DATA["tables"][split])
    main, other = draw(table, split, rng), draw(table, split, rng)
    wording, query = choose(rng.choice(wordings(DATA["shapes"][shape], split)), rng), QUERIES[shape]
    phrase = " and ".join(choose(rng.choice(wordings(DATA["filters"][name], split)), rng) for name in filters)
    if filters == ["equal"] and (implied := DATA["implied"].get(other.written["c"])):
        other.said["v"] = other.written["v"] = rng.choice(implied[1:])
        if implied[0] != "adjective":
            phrase = choose(implied[0], rng) + " <v>"
        elif rng.random() < 0.7 and "<t>" in wording:
            wording, phrase = wording.replace("<t>", other.said["v"] + " <t>"), ""
        else:
            phrase = "that are <v>"
    # "Per customer" often means a column such as customer_id.
    by_key = split == "train" and "GROUP BY <c>" in query and rng.random() < 0.2
    if by_key:
        main.written["c"], main.said["c"], main.said["cs"] = main.written["key"], main.said["pone"], main.said["p"]
        main.roles[main.written["key"]] = "key"
    condition = " AND ".join(CONDITIONS[name] for name in filters)
    other.written["d"], other.said["d"], other.said["did"] = main.written["d"], main.said["d"], main.said["did"]
    if "<est>" in wording and not main.said["est"] or "period" in shape and main.written["d"] == "day":
        return None
    if "<c>" in query and "<c>" in condition and main.written["c"] == other.written["c"]:
        return None

    used = {
        side.written[slot]
        for side, template in ((main, query), (other, condition))
        for slot in SLOT.findall(template)
        if slot in ("a", "c", "n", "d")
    }
    # Without a schema, every name has to come from the request itself.
    guessable = "<d>" not in query + condition and "<p>" not in query and not re.search("@|<est>", wording)
    bare = guessable and not by_key and "<t>" in wording and rng.random() < 0.4
    if split == "train" and "<t>" in wording and "<d>" in query + condition and rng.random() < 0.12:
        bare = not by_key and "<est>" not in wording and "<d>" not in phrase
        if bare:
            main.written["d"] = other.written["d"] = "created_at"
    # A word such as "sales" for `amount`, or a date left unnamed, is clear only if no other column has that role.
    clear = {"date"} if "<d>" in query + condition else set()
    if not bare and "<n>" not in condition and main.said["synonym"] and rng.random() < 0.5:
        main.said["n"] = main.said["synonym"]
        clear.add("number")
    spare = [name for name, role in main.roles.items() if role not in clear]
    shown = sorted(used | set(rng.sample(spare, rng.choice([0, 1, 1, 2, 3]))))
    if len(shown) < 2 or bare or "*" in query.replace("(*)", ""):
        shown = sorted({*shown, main.written["a"]})
    columns = {"id": "id"} if "id" in filters or rng.random() < 0.3 else {}
    columns |= {name: main.roles[name] for name in rng.sample(shown, len(shown))}
    tables = {main.written["t"]: columns}
    if "<p>" in query:
        columns[main.written["key"]] = "key"
        tables[main.written["p"]] = {"id": "id", "name": "name"}

    frame = choose(rng.choice(wordings(DATA["frames"]["request"], split)), rng)
    wording = roughen(tidy(fill(frame, {"q": wording.replace("@", "")})), rng)
    question = tidy(fill(wording, main.said | {"f": fill(phrase, other.said)})).replace(" .", ".")
    answer = fill(query, main.written | {"f": f" WHERE {fill(condition, other.written)}" if filters else ""}) + ";"
    accepts = partial(same_rows, tables, answer)
    if bare:
        return Case(shape, question, answer, accepts)
    schema = describe(tables, split, rng)
    if split == "train" and rng.random() < 0.05:
        count = f"SELECT COUNT(*) FROM {main.written['t']};"
        opening = f"{schema}\n{choose('[How many|count the|number of]', rng)} {main.said['t']}"
        follow_up = Case(shape, choose("[|now |and |ok, ]", rng) + question, answer, accepts)
        return Case("count", opening, count, partial(same_rows, tables, count), follow_up)
    frame = choose(rng.choice(wordings(DATA["frames"]["schema"], split)), rng)
    if frame.startswith("<q>,"):
        question, frame = question.rstrip(".?"), frame + rng.choice(["", "."])
    if schema.endswith(";"):
        frame = frame.replace("<s>:", "<s>")
    return Case(shape, fill(frame, {"q": question, "s": schema}), answer, accepts)


def cases(split: Split, rng: Random) -> Iterator[Case]:
    filters = deal([*CONDITIONS, *COMMON_FILTERS], rng)
    for shape in deal([*QUERIES, *COMMON_SHAPES], rng):
        chosen = pick_filters(shape, filters, rng)
        while not (case := make(shape, chosen, split, rng)):
            pass
        yield case


def templates() -> list[str]:
    return [*DATA["shapes"].values(), *DATA["filters"].values(), DATA["frames"]["schema"], DATA["frames"]["prose"]]


def names(split: Split) -> set[str]:
    entries = [entry for table in DATA["tables"][split] for entry in re.split("[;,] ", table)]
    return {re.split("[~/]", entry)[0] for entry in entries} | set(DATA["values"][split].split(", "))
