"""Requests about files and the machine, with their shell commands."""

import re
from collections.abc import Iterator
from functools import partial
from random import Random

from cases import Case, Split, choose, deal, fill, load, roughen, tidy, wordings
from shell_check import same_effect

DATA = load("shell")
COMMON = ["find"] * 6 + ["find_delete"] * 3 + ["find_count", "replace", "grep_tree", "grep_files", "tar"]
ORDINALS = ["first", "second", "third", "fourth", "fifth"]
UNITS = {"k": "[ KB|KB|kb| kilobytes]", "M": "[ MB|MB|mb|M| megabytes]", "G": "[ GB|GB|gb|G]"}
SPANS = {7: "[7 days|7 days|a week]", 14: "[14 days|two weeks]", 30: "[30 days|30 days|a month]", 365: "a year"}


def draw(command: str, split: Split, rng: Random) -> tuple[dict[str, str], dict[str, str]]:
    """Names and values as the request says them, and as the command writes them."""
    pools = {kind: pool.split(", ") for kind, pool in DATA["names"][split].items()}
    (f, h, g), (d, e, nd) = rng.sample(pools["stems"], 3), rng.sample(pools["folders"], 3)
    (x, y), (w, u) = rng.sample(pools["extensions"], 2), rng.sample(pools["words"], 2)
    # Absolute paths are for training alone, since a scored command stays inside its folder.
    if split == "train":
        d = rng.choice(pools["paths"]) if rng.random() < 0.25 else d
        f = f"{rng.choice(pools['paths'])}/{f}" if "-name" not in command and rng.random() < 0.1 else f
        w = rng.choice(pools["phrases"]) if command.startswith(("grep", "echo")) and rng.random() < 0.15 else w
    text = rng.choice(["txt", "log", x if x not in ("jpg", "png", "pdf", "mp4") else "md"])
    n, column, days = (
        rng.choice([3, 5, 10, 20, rng.randint(2, 40)]),
        rng.randint(1, 5),
        rng.choice([2, 3, 10, 60, 90, *SPANS]),
    )
    size, unit = rng.choice([2, 5, 10, 20, 50, 100, 200, 500]), rng.choice("kMMMG" if split == "train" else "kM")
    size = rng.randint(1, 5) if unit == "G" and "-size -" not in command else size
    written = {"f": f"{f}.{text}", "h": f"{h}.{text}", "g": f"{g}.{text}", "csv": f"{f}.csv", "script": f"{f}.sh"}
    written |= {"d": d, "e": e, "nd": nd.replace("/", "-"), "x": x, "y": y, "w": w, "u": u}
    written |= {"arc": rng.choice([g, d.split("/")[-1]]), "n": str(n), "m": str(n + rng.randint(2, 20))}
    written |= {"col": str(column), "days": str(days), "size": f"{size}{unit}", "where": rng.choice([".", d])}
    written |= {"mode": rng.choice(["600", "755", "640", "700", "444"]), "resource": rng.choice(["cpu", "mem"])}
    written |= {"port": str(rng.choice([80, 3000, 5432, 8000, 8080, rng.randint(1024, 9999)]))}
    written |= {"program": rng.choice(["node", "python", "nginx", "firefox", "java", "redis", "postgres", "chrome"])}

    quote = rng.choice(["", "", "'", '"']) if " " not in w else rng.choice("'\"")
    place = rng.choice(wordings(DATA["place"]["here" if written["where"] == "." else "named"], split))
    said = written | {"w": quote + w + quote, "u": quote + u + quote, "nth": ORDINALS[column - 1]}
    said |= {"size": f"{size}{choose(UNITS[unit], rng)}", "days": choose(SPANS.get(days, f"{days} days"), rng)}
    said |= {"where": fill(choose(place, rng), written), "resource": written["resource"].replace("mem", "memory")}
    return said, written


def make(kind: str, selection: str, split: Split, rng: Random) -> Case:
    if kind in DATA["unscored"]:
        command, phrases = DATA["unscored"][kind]
        wording = rng.choice(phrases.split(" ; "))
    else:
        command, phrases = DATA["commands"][kind]
        wording = rng.choice(wordings(phrases, split))
    test, nouns = DATA["selections"][selection]
    command = command.replace("<files>", test)
    wording = wording.replace("<files>", rng.choice(wordings(nouns, split)))
    # A wording that starts with ? is no imperative, so it cannot follow "how do I".
    frame = "<q>" if wording.startswith("?") else choose(rng.choice(wordings(DATA["request"], split)), rng)
    wording = roughen(tidy(fill(frame, {"q": choose(wording.lstrip("?"), rng)})), rng)
    said, written = draw(command, split, rng)
    request = re.sub(r"\b(last|past) a ", r"\1 ", tidy(fill(wording, said)))
    request = re.sub(r" \.$", ".", request)
    answer = re.sub(r"^(ls \S+) \.$", r"\1", fill(command, written))
    return Case(kind, request, answer, partial(same_effect, written, answer))


def cases(split: Split, rng: Random) -> Iterator[Case]:
    selections = deal([*DATA["selections"], "extension", "extension", "larger"], rng)
    while True:
        unscored = list(DATA["unscored"]) if split == "train" else []
        kinds = [*DATA["commands"], *COMMON, *rng.sample(unscored, len(unscored) // 2)]
        for kind in rng.sample(kinds, len(kinds)):
            yield make(kind, next(selections), split, rng)


def templates() -> list[str]:
    entries = [*DATA["commands"].values(), *DATA["selections"].values()]
    return [phrases.replace("?", "") for _, phrases in entries] + list(DATA["place"].values())


def names(split: Split) -> set[str]:
    return {name for pool in DATA["names"][split].values() for name in pool.split(", ")}
