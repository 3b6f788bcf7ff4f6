"""Base, A, B, A and base again in one warm engine."""

from pathlib import Path

from .answers import FLOAT_ACTIVATIONS, expected, require_ids
from .report import Report
from .rig import Rig
from .sconce import Answer, Engine, Sconce

BASE, A, B = "models/llama", "adapters/llama-qv", "adapters/llama-dora"
# The longer text, which fills several pages of the cache.
CASE = 1


def ask(engine: Engine, fixtures: Path, name: str) -> Answer:
    case = expected(fixtures / name)["cases"][CASE]
    ids = FLOAT_ACTIVATIONS.clear_ids(case)
    answer = engine.ask(case["text"], len(ids), adapters=[] if name == BASE else [str(fixtures / name)])
    require_ids(name, answer.ids, ids)
    return answer


def swap(sconce: Sconce, fixtures: Path, report: Report, name: str) -> None:
    with sconce.engine("-m", fixtures / BASE, "--quantize", "none") as engine:
        # The base answers twice, since a prompt read whole is rounded differently from one that is mostly cached.
        answers = [ask(engine, fixtures, fixture) for fixture in (BASE, BASE, A, B, A, BASE)]
    _, base, first_a, first_b, second_a, last_base = answers
    report.add(name, "passed", f"{sum(len(answer.ids) for answer in answers)} greedy ids right")

    drift = max(abs(a - b) for a, b in zip(base.logprobs, last_base.logprobs, strict=True))
    found = f"log-probabilities differ by {drift:g}"
    report.judge(sconce.label("the base comes back exactly"), drift == 0, found, drift=drift)

    cached = [answer.done["cached_tokens"] for answer in (first_a, first_b, second_a, last_base)]
    reusable = base.done["prompt_tokens"] - 1
    found = f"A, B, A and the base reused {cached} of {reusable} tokens"
    is_good = cached == [0, 0, reusable, reusable]
    report.judge(sconce.label("only a return reuses the cache"), is_good, found, cached_tokens=cached)

    first_ms, loaded_ms = first_a.done["swap_ms"], second_a.done["swap_ms"]
    found = f"{loaded_ms:.2f} ms, and {first_ms:.2f} ms to load it"
    report.add(sconce.label("swap to a loaded adapter"), "measured", found, swap_ms=loaded_ms, load_ms=first_ms)


def check(rig: Rig, report: Report) -> None:
    for sconce in rig.sconce.placements():
        name = sconce.label("base, A, B, A, base give their answers")
        with report.guard(name):
            swap(sconce, rig.fixtures, report, name)
