"""Judges a command by running it and the reference in two identical throw-away folders."""

import io
import os
import re
import stat
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path
from random import Random

import sandbox

DAY = 86400
READ_LIMIT = 1 << 16
ORDERED = re.compile(r"^(sort (-[nr] )?\S+$|ls -l|head|tail|sed|cat|cut|tr)")
Tree = dict[str, tuple[int, object]]


def extract(reply: str) -> str:
    """The first fenced block, else the first code span, else the first line."""
    code = re.search(r"```\w*\n(.*?)(?:```|$)", reply, re.S) or re.search(r"`([^`\n]+)`", reply)
    return re.sub(r"(?m)^\$ ", "", code[1] if code else reply.strip().partition("\n")[0]).strip()


def text(slots: dict[str, str], rng: Random, with_word: bool = True) -> str:
    word = slots["w"] if with_word else "plain"
    lines = [f"{rng.randrange(300)} entry {index}" for index in range(60)]
    lines += [f"a {word} and a {word}", word, f"{word.swapcase()} shouted", "", "", *["twice"] * 2, *["thrice"] * 3]
    return "\n".join(rng.sample(lines, len(lines))) + "\n"


def furnish(root: Path, slots: dict[str, str], reference: str, now: float) -> None:
    """Fills the folder with what the request mentions, and with near misses that a wrong command would catch."""
    rng = Random(0)
    x, word, days = slots["x"], slots["w"], int(slots["days"])
    for folder in (root, root / slots["d"], root / slots["d"] / "deep", root / slots["e"]):
        (folder / "vacant").mkdir(parents=True)
        for name in (f"one.{x}", f"two.{x}", "three.dat", f"{word}-a.dat", f"b-{word}-c.dat", ".hidden", slots["f"]):
            (folder / name).write_text(text(slots, rng, with_word=not name.startswith(("two", "b-"))))
        (folder / "zero.dat").touch()
        if "-size" in reference:
            limit = int(slots["size"][:-1]) << (10 if slots["size"].endswith("k") else 20)
            for name, size in ((f"big.{x}", limit * 2), ("big.dat", limit * 3 // 2), (f"half.{x}", limit // 2)):
                (folder / name).touch()
                os.truncate(folder / name, size)
        elif re.search("du |ls -lS", reference):
            for index in range(12):
                (folder / f"blob{index}.dat").write_bytes(b"x" * 4096 * rng.randint(2, 60))
    (root / slots["h"]).write_text(text(slots, rng))
    (root / slots["script"]).write_text("echo ran\n")
    (root / slots["csv"]).write_text("".join(",".join(map(str, rng.sample(range(99), 6))) + "\n" for _ in range(9)))
    if re.match("tar -[xt]", reference):
        with tarfile.open(root / f"{slots['arc']}.tar.gz", "w:gz") as tar:
            tar.addfile(tarfile.TarInfo("packed.dat"), io.BytesIO())
    if reference.startswith("unzip"):
        with zipfile.ZipFile(root / f"{slots['arc']}.zip", "w") as archive:
            archive.writestr("packed.dat", "inside")
    for index, path in enumerate(sorted(root.rglob("*"))):
        recent = path.name.startswith(("one", "three", "big"))
        age = (days - 1.5 if recent else days + 2.5) * DAY + 60 * rng.randrange(100) + index
        os.utime(path, (now - age, now - age))


def contents(path: Path) -> object:
    """Archives hold times and owners, so one counts by the names in it."""
    try:
        if path.name.endswith(".tar.gz"):
            with tarfile.open(path, "r:gz") as tar:
                return sorted(os.path.normpath(member.name) for member in tar if member.isfile())
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                return sorted(name for name in archive.namelist() if not name.endswith("/"))
        with path.open("rb") as file:
            return path.stat().st_size, file.read(2 if path.suffix == ".gz" else READ_LIMIT)
    except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile):
        return "unreadable"


def snapshot(root: Path) -> Tree:
    tree: Tree = {}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            mode = path.lstat().st_mode
            inside = os.readlink(path) if stat.S_ISLNK(mode) else contents(path) if stat.S_ISREG(mode) else None
            tree[str(path.relative_to(root))] = mode, inside
    return tree


def lines(output: str, slots: dict[str, str], reference: str) -> list[str]:
    """The output without what equivalent commands differ in: spacing, `./`, a name after a count, and often order."""
    output = re.sub(r"(?<![\w.])\./|/folder/", "", output)
    if reference.startswith(("wc", "sha256sum")):
        output = output.replace(slots["f"], "")
    if reference.startswith("grep -r "):
        output = re.sub(r":\d+:", ":", output)
    kept = [" ".join(line.split()).rstrip("/") for line in output.splitlines()]
    return kept if ORDERED.match(reference) else sorted(kept)


def same_effect(slots: dict[str, str], reference: str, reply: str) -> bool:
    """The files must end up the same. So must the output, unless the point of the command is to change files."""
    now = time.time()
    effects = []
    for command in (reference, extract(reply)):
        with tempfile.TemporaryDirectory() as scratch:
            furnish(Path(scratch), slots, reference, now)
            before = snapshot(Path(scratch))
            _, output = sandbox.run(command, Path(scratch))
            effects.append((snapshot(Path(scratch)), lines(output, slots, reference)))
    (tree, expected), (given_tree, given) = effects
    if tree == before and not expected:
        raise SystemExit(f"The reference `{reference}` did nothing. Are zip and unzip installed?")
    return tree == given_tree and (tree != before or expected == given)
