"""What every part works with: the binary, its card, the fixtures and the random model."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from . import random_model
from .report import Report, require
from .sconce import Sconce


@dataclass(frozen=True)
class Card:
    # As NVML writes it. Only NVIDIA's cards have one.
    uuid: str | None
    room_bytes: int | None


@dataclass
class Rig:
    sconce: Sconce
    card: Card
    fixtures: Path
    scratch: Path
    shape: random_model.Shape
    jobs: int | None
    bandwidth_gb_s: float | None

    @cached_property
    def random_model(self) -> Path:
        return random_model.write(self.scratch / "random", self.shape)


def find_card(sconce: Sconce, fixtures: Path, report: Report) -> tuple[Sconce, Card]:
    """Ties `sconce` to one card, since a plain `cuda` is whichever has the most room at the moment.

    This first answer also lets the driver compile the kernels once, before many processes want them.
    """
    with sconce.engine("-m", fixtures / "models/llama") as engine:
        sconce = replace(sconce, device=engine.ask("The keeper", 4).done["device"].split()[0])
    device = sconce.json("doctor")["device"]
    require(device["chosen"] == sconce.device, f"an answer ran on {sconce.device}, but doctor says {device}")
    names = [name for name in (sconce.device, device["name"], device["uuid"]) if name]
    report.add("answers on the device", "passed", ", ".join(names), **device)
    return sconce, Card(device["uuid"], device["room_bytes"])
