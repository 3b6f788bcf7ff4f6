"""Judges a commit subject, which cannot be run, by its form and by what it names."""

import re
from dataclasses import dataclass

MAX_LENGTH = 72
IDENTIFIER = re.compile(r"\b(?:\w+_\w+|[a-z]+[A-Z]\w*|\d+(?:\.\d+)*)\b")


@dataclass(frozen=True)
class Rule:
    verbs: list[str]
    needs: list[list[str]]
    """The subject mentions one of each of these lists."""


def extract(reply: str) -> str:
    """The first line that is no fence or preamble, without quotes, a label or a prefix such as `fix:`."""
    lines = [line.strip() for line in reply.splitlines()]
    line = next((line for line in lines if line and not line.startswith("```") and not line.endswith(":")), "")
    if quoted := re.search(r'(?:-m|:|message is|would be) "(.+)"', line):
        line = quoted[1]
    return re.sub(r"(?i)^(commit message|subject|[a-z]+(\(.*?\))?): ", "", line.strip("\"'`*#- ")).strip("\"'`")


def mentions(subject: str, name: str) -> bool:
    """`load_user` may also be written `loadUser` or "load user". A number has to stand whole."""
    if name[0].isdigit():
        return name in IDENTIFIER.findall(subject.replace(" v", " "))
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", name)
    return re.search(r"[\W_]*".join(words), subject, re.IGNORECASE) is not None


def in_order(subject: str, needs: list[list[str]]) -> bool:
    """Whether "A to B" has the old name first."""
    before, to, after = subject.partition(" to ")
    return bool(to) and mentions(before, needs[0][0]) and mentions(after, needs[1][0])


def fits(rules: list[Rule], request: str, reply: str) -> bool:
    subject = extract(reply)
    if not 0 < len(subject) <= MAX_LENGTH or any(name not in request for name in IDENTIFIER.findall(subject)):
        return False
    verb = subject.split()[0].lower()
    target = subject.rpartition(" to ")[2]
    for rule in rules:
        if verb in rule.verbs and all(any(mentions(subject, name) for name in need) for need in rule.needs):
            # The right names the wrong way round describe the opposite change.
            new = rule.needs[-1][0]
            if verb == "rename":
                return in_order(subject, rule.needs)
            if verb == "use" and " instead of " in subject:
                return mentions(subject.partition(" instead of ")[0], new)
            return not new[0].isdigit() or mentions(target, new)
    return False
