"""Small diffs, with their commit subjects."""

import re
from collections.abc import Iterator
from functools import partial
from random import Random

from cases import Case, Split, choose, deal, fill, load, tidy, wordings
from commit_check import Rule, fits

DATA = load("commit")
CAMEL_CASE = (".js", ".ts", ".go", ".java", ".kt", ".json")
BRACED = (".js", ".ts", ".java", ".c", ".rs")
UNSCORED = "unscored"


def draw(file: str, split: Split, rng: Random) -> dict[str, str]:
    pools = {kind: pool.split(", ") for kind, pool in DATA["names"][split].items()}

    def join(*words: str) -> str:
        return words[0] + "".join(map(str.title, words[1:])) if file.endswith(CAMEL_CASE) else "_".join(words)

    verbs, nouns = rng.sample(pools["verbs"], 2), rng.sample(pools["nouns"], 4)
    setting, good = rng.choice(pools["settings"]), rng.choice(pools["spellings"])
    at = rng.choice([at for at in range(1, len(good) - 1) if good[at] != good[at + 1]])
    old, (major, minor, patch) = rng.choice([1, 2, 3, 5, 8, 10, 16, 30, 64, 100, 500]), rng.choices(range(10), k=3)
    slots = {
        "m": rng.choice(pools["stems"]),
        "fn": join(verbs[0], *nouns[: rng.choice([1, 1, 1, 2])]),
        "fn2": join(verbs[1], rng.choice(nouns[:2])),
        "v": nouns[2],
        "v2": rng.choice([nouns[3], join(nouns[3], nouns[1])]),
        "C": "".join(map(str.title, nouns[: rng.randint(1, 2)])),
        "K": rng.choice([setting.upper(), join(*setting.split("_"))]),
        "old": str(old),
        "new": str(old * rng.choice([2, 3, 4, 10])),
        "ver": f"{major}.{minor}.{patch}",
        "ver2": rng.choice([f"{major + 1}.0.0", f"{major}.{minor + 2}.1", f"{major}.{minor}.{patch + 1}"]),
        "good": good,
        "bad": good[:at] + rng.choice([good[at + 1] + good[at], good[at + 1]]) + good[at + 2 :],
        "topic": rng.choice(pools["topics"]),
        "ignored": rng.choice(pools["ignored"]),
        "property": rng.choice(pools["properties"]),
    }
    slots["lib"], slots["lib2"] = rng.sample(pools["packages"], 2)
    slots["word"], slots["word2"] = rng.sample(pools["words"], 2)
    slots["line"] = fill(rng.choice(DATA["code"]["lines"].split(", ")), slots) + ";" * file.endswith(BRACED)
    expressions = rng.sample(DATA["code"]["expressions"].split(", "), 2)
    slots["expression"], slots["expression2"] = (fill(one.replace(";", ","), slots) for one in expressions)
    slots["file"] = fill(file, slots).split("/")[-1]
    return slots


def reverse(lines: list[str]) -> list[str]:
    flipped = "".join({"+": "-", "-": "+"}.get(line[0], line[0]) + line[1:] + "\n" for line in lines)
    return re.sub(r"(?m)^((?:\+.*\n)+)((?:-.*\n)+)", r"\2\1", flipped).splitlines()


def render(path: str, lines: list[str], rng: Random) -> str:
    """The diff as git prints it, or as much of it as someone might paste."""
    style, start = rng.random(), rng.randint(1, 90)
    if style < 0.3 and len(lines) <= 3 and all(line[0] in "+-" for line in lines):
        return f"{path}: " + " ".join(line[0] + line[1:].strip() for line in lines)
    if style < 0.45:
        return "\n".join([rng.choice([path, f"{path}:", f"in {path}"]), *lines])
    scope = lines.pop(0) if lines[0].startswith((" def", " f", " class")) and rng.random() < 0.5 else ""
    before, after = (sum(line[0] != sign for line in lines) for sign in "+-")
    header = [f"--- a/{path}", f"+++ b/{path}", f"@@ -{start},{before} +{start},{after} @@{scope}"]
    if style > 0.85:
        header[:0] = [
            f"diff --git a/{path} b/{path}",
            f"index {rng.getrandbits(28):07x}..{rng.getrandbits(28):07x} 100644",
        ]
    return "\n".join(header + lines)


def make(kind: str, split: Split, rng: Random) -> Case:
    change = DATA["changes"][kind]
    file, *template = rng.choice(wordings(change["diffs"], split)).splitlines()
    slots = draw(file, split, rng)
    lines = [fill(line, slots) for line in template]
    slots["type"] = "class" if "class " in template[0] else "type"
    if file.endswith((".py", *BRACED)) and rng.random() < 0.25:
        lines += [fill(line, draw(file, split, rng)) for line in rng.choice(DATA["code"]["context"]).splitlines()]
    undo = "undo" in change and rng.random() < 0.45
    subject, verbs, needs = change["undo" if undo else "subject"]
    path = (rng.choice(["", "", "src/", "lib/"]) if file.startswith("<m>.") else "") + fill(file, slots)
    diff = render(path, reverse(lines) if undo else lines, rng)
    request = fill(choose(rng.choice(wordings(DATA["request"], split)), rng), {"diff": diff})

    def rule(verbs: str, needs: str) -> Rule:
        openings = " ".join(DATA["verbs"].get(verb, verb) for verb in verbs.split()).lower().split()
        return Rule(openings, [[fill(one, slots) for one in need.split("/")] for need in needs.split()])

    rules = [rule(verbs, needs)]
    if "also" in change:
        rules.append(rule("set", change["also"][undo]))
    return Case(kind, request, fill(subject, slots), partial(fits, rules, request))


def told(rng: Random) -> Case:
    imperative, past = rng.choice(DATA["told"]["verbs"].split(", ")).split("/")
    thing = tidy(fill(choose(rng.choice(DATA["told"]["things"]), rng), draw("main.py", "train", rng)))
    subject = f"{imperative} {thing}"
    return Case(
        "told", fill(choose(DATA["told"]["request"], rng), {"what": f"{past} {thing}"}), subject, subject.__eq__
    )


def whole_file(rng: Random) -> Case:
    slots = draw("main.py", "train", rng) | {"x": rng.choice(["py", "js", "sh", "md", "go", "sql"])}
    diff, subject = (fill(part, slots) for part in rng.choice(DATA["files"]["diffs"]))
    return Case("file", diff, subject, subject.__eq__)


def unscored(rng: Random) -> Case:
    return told(rng) if rng.random() < 0.6 else whole_file(rng)


def cases(split: Split, rng: Random) -> Iterator[Case]:
    kinds = [
        kind for kind, change in DATA["changes"].items() for _ in range(change.get("weight", 1) + ("undo" in change))
    ]
    for kind in deal(kinds + [UNSCORED] * (5 if split == "train" else 0), rng):
        yield unscored(rng) if kind == UNSCORED else make(kind, split, rng)


def templates() -> list[str]:
    return [DATA["request"], *(change["diffs"] for change in DATA["changes"].values())]


def names(split: Split) -> set[str]:
    return {name for pool in DATA["names"][split].values() for name in pool.split(", ")}
