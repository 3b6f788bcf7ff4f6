"""Sampling on the device, which queues several steps for each read-back and discards those past a stop."""

import json
import shutil
from pathlib import Path
from typing import Any

from .answers import FLOAT_ACTIVATIONS, expected, require_ids
from .random_model import spell, write_text_files
from .report import Report, require
from .rig import Rig
from .sconce import Engine

# This min-p leaves the fixture fewer than 40 tokens, so both top-k's give one distribution. The host's is not 0,
# which would lay the tokens out in another order for the same random number to choose from.
ON_DEVICE = {"temperature": 0.8, "top_k": 40, "top_p": 1, "min_p": 0.15, "repeat_penalty": 1.3}
ON_HOST = ON_DEVICE | {"top_k": 200}
SEEDS = (1, 2, 3)
NEW_TOKENS = 48
# Both sides read the same logits, and only add them up in another order.
LOGPROB_ERROR = 1e-3
# The lengths of answers that a stop string ends. No queue of two steps or more ends at both.
STOP_AFTER = (4, 7)


def numbered_copy(model: Path, folder: Path) -> Path:
    """With the random model's tokenizer, so that an answer can be part of the next prompt, token for token."""
    write_text_files(folder, json.loads((model / "config.json").read_bytes()))
    shutil.copyfile(model / "model.safetensors", folder / "model.safetensors")
    return folder


def sampled(engine: Engine, cases: list[Any]) -> str:
    worst = 0.0
    for case in cases:
        prompt, greedy = spell(case["tokens"]), FLOAT_ACTIVATIONS.clear_ids(case)
        # This also caches the prompt, so that all the answers below start from the same numbers.
        only_best = engine.ask(prompt, len(greedy), temperature=2, top_k=1, top_p=1, min_p=0, repeat_penalty=1)
        require_ids("top-k 1", only_best.ids, greedy)
        answers = []
        for seed in SEEDS:
            device, host = (engine.ask(prompt, NEW_TOKENS, seed=seed, **side) for side in (ON_DEVICE, ON_HOST))
            require_ids(f"seed {seed} on the device", device.ids, host.ids)
            worst = max(worst, *(abs(a - b) for a, b in zip(device.logprobs, host.logprobs, strict=True)))
            answers.append(device.ids)
        require(len(set(map(tuple, answers))) == len(SEEDS), "two seeds gave the same answer")
        unpenalised = engine.ask(prompt, NEW_TOKENS, seed=SEEDS[0], **ON_DEVICE | {"repeat_penalty": 1})
        require(unpenalised.ids != answers[0], "the repeat penalty changed nothing")
    require(worst <= LOGPROB_ERROR, f"the ids agree, but log-probabilities differ by up to {worst:.2g}")
    return f"{len(cases) * len(SEEDS)} answers of {NEW_TOKENS} tokens agree, log-probabilities within {worst:.1g}"


def stop_at(engine: Engine, prompt: list[int], coming: list[int], length: int, **fields: object) -> list[int]:
    """Stops at the token that is `length` into the `coming` answer, or where that token first is. Returns the ids."""
    ids = coming[: coming.index(coming[length - 1]) + 1]
    answer = engine.ask(spell(prompt), NEW_TOKENS, stop=[spell(ids[-1:])], **fields)
    require_ids("an answer with a stop string", answer.ids, ids)
    found = [answer.done[name] for name in ("stop", "text", "completion_tokens")]
    require(found == ["stop", spell(ids[:-1]), len(ids)], f"an answer with a stop string ended as {found}")
    return ids


def stopped(engine: Engine, cases: list[Any]) -> str:
    """Each answer goes on from the last, so it reads the pages that the discarded steps wrote to."""
    prompt, coming = cases[0]["tokens"], FLOAT_ACTIVATIONS.clear_ids(cases[0])
    for length in STOP_AFTER:
        ids = stop_at(engine, prompt, coming, length)
        prompt, coming = prompt + ids, coming[len(ids) :]
    rest = engine.ask(spell(prompt), len(coming))
    require_ids("going on after a stop", rest.ids, coming)
    cached = rest.done["cached_tokens"]
    require(cached == len(prompt) - 1, f"going on after a stop reused {cached} of {len(prompt)} tokens")

    for case in cases:
        greedy = FLOAT_ACTIVATIONS.clear_ids(case)
        require_ids("a whole answer after a stop", engine.ask(spell(case["tokens"]), len(greedy)).ids, greedy)

    prompt, settings = cases[0]["tokens"], ON_DEVICE | {"seed": SEEDS[0]}
    whole = engine.ask(spell(prompt), NEW_TOKENS, **settings).ids
    for length in STOP_AFTER:
        stop_at(engine, prompt, whole, length, **settings)
        require_ids("a sampled answer after a stop", engine.ask(spell(prompt), NEW_TOKENS, **settings).ids, whole)
    return f"{2 * len(STOP_AFTER)} stops, greedy and sampled; going on reused {cached} cached tokens"


def check(rig: Rig, report: Report) -> None:
    original = rig.fixtures / "models/llama"
    model, cases = numbered_copy(original, rig.scratch / "numbered"), expected(original)["cases"]
    for sconce in rig.sconce.placements():
        for name, test in (("seeded answers equal the host's", sampled), ("answers after a stop string", stopped)):
            with report.guard(sconce.label(name)):
                with sconce.engine("-m", model, "--quantize", "none") as engine:
                    found = test(engine, cases)
                report.add(sconce.label(name), "passed", found)
