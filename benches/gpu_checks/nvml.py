"""The figures of `sconce doctor` against nvidia-smi's, and the VRAM that a model takes and gives back."""

import shutil
import subprocess
import time
from dataclasses import dataclass
from typing import Any

from .random_model import spell
from .report import Report, require
from .rig import Rig

MIB = 1 << 20
# What a loaded model may take beyond its weights and a tenth more: the CUDA context, the KV cache and scratch.
OVERHEAD_BYTES = 1536 * MIB
# What a desktop on the same card may take or free meanwhile.
DRIFT_BYTES = 128 * MIB
# Clocks and power jump as a card comes to rest, and a driver takes a moment to free a process's memory.
TRIES, PAUSE_S = 4, 2


@dataclass(frozen=True)
class Field:
    ours: str
    theirs: str
    # Their unit in ours. `None` for a text.
    unit: float | None = None
    # How far ours may lie outside their readings before and after it, in their unit.
    slack: float = 0


FIELDS = [
    Field("pci", "pci.bus_id"),
    Field("vram_total_bytes", "memory.total", MIB, 1),
    Field("vram_used_bytes", "memory.used", MIB, 32),
    Field("busy", "utilization.gpu", 0.01, 10),
    Field("temperature_c", "temperature.gpu", 1, 2),
    Field("power_w", "power.draw", 1, 10),
    Field("power_limit_w", "enforced.power.limit", 1, 1),
    Field("clock_mhz", "clocks.current.graphics", 1, 100),
    Field("max_clock_mhz", "clocks.max.graphics", 1),
    Field("memory_clock_mhz", "clocks.current.memory", 1, 100),
    # Last, since it may hold a comma.
    Field("name", "name"),
]


def smi(rig: Rig) -> dict[str, str]:
    """Leaves out what it does not report, which it writes as `[N/A]`, `[Not Supported]` and the like."""
    names = [field.theirs for field in FIELDS]
    command = ["nvidia-smi", f"--query-gpu=uuid,{','.join(names)}", "--format=csv,noheader,nounits"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=rig.sconce.timeout_s)
    rows = [[cell.strip() for cell in line.split(",", len(names))] for line in ended.stdout.splitlines()]
    ours = [row[1:] for row in rows if row[0] == rig.card.uuid]
    require(ours, f"nvidia-smi does not list {rig.card.uuid}: {ended.stdout} {ended.stderr}")
    return {name: cell for name, cell in zip(names, ours[0], strict=True) if cell[:1] != "[" and cell != "N/A"}


def doctor(rig: Rig) -> Any:
    # Told to use the CPU, it has no cause to take VRAM of its own while it reads the figures.
    found = rig.sconce.on_cpu().json("doctor")
    ours = [gpu for gpu in found["gpus"] if gpu["uuid"] == rig.card.uuid]
    require(ours, f"doctor does not list {rig.card.uuid}: {found['gpu_note'] or found['gpus']}")
    return ours[0]


def agrees(field: Field, ours: Any, theirs: list[str]) -> bool:
    if ours is None or field.unit is None:
        return str(ours).lower() in map(str.lower, theirs)
    numbers = [float(cell) for cell in theirs]
    return bool(min(numbers) - field.slack <= ours / field.unit <= max(numbers) + field.slack)


def compare(rig: Rig, report: Report, when: str) -> None:
    name = f"doctor agrees with nvidia-smi {when}"
    if not shutil.which("nvidia-smi"):
        return report.add(name, "skipped", "nvidia-smi is not on the PATH")
    with report.guard(name):
        for attempt in range(TRIES):
            time.sleep(PAUSE_S if attempt else 0)
            before, ours, after = smi(rig), doctor(rig), smi(rig)
            theirs = {key: [before[key], after[key]] for key in before if key in after}
            require("memory.used" in theirs, "nvidia-smi does not report the memory in use")
            faults = [
                f"{field.ours} is {ours[field.ours]}, but {field.theirs} is {' then '.join(theirs[field.theirs])}"
                for field in FIELDS
                if field.theirs in theirs and not agrees(field, ours[field.ours], theirs[field.theirs])
            ]
            if not faults:
                break
        used = "unknown" if ours["vram_used_bytes"] is None else f"{ours['vram_used_bytes'] / MIB:.0f}"
        found = f"{len(theirs)} of {len(FIELDS)} figures compared, {used} against {after['memory.used']} MiB in use"
        report.faults(name, faults, found, doctor=ours, nvidia_smi=theirs)


def used_bytes(rig: Rig) -> int:
    used = doctor(rig)["vram_used_bytes"]
    require(used is not None, "doctor does not report the VRAM in use")
    return int(used)


def check(rig: Rig, report: Report) -> None:
    if not rig.sconce.device.startswith("cuda"):
        return report.add("NVML's figures", "skipped", f"{rig.sconce.device} is not an NVIDIA card")
    model, weights = rig.random_model, rig.shape.bytes()
    time.sleep(PAUSE_S)
    before = used_bytes(rig)
    with rig.sconce.engine("-m", model, "--quantize", "none", "--context", 1024) as engine:
        engine.ask(spell(range(8)), 8)
        rise = used_bytes(rig) - before
        compare(rig, report, "while a model is loaded")
    name, found = "VRAM rises by about the weights", f"by {rise / MIB:.0f} MiB for {weights / MIB:.0f} MiB of weights"
    if weights > OVERHEAD_BYTES:
        is_good = weights - DRIFT_BYTES <= rise <= 1.1 * weights + OVERHEAD_BYTES
        report.judge(name, is_good, found, rise_bytes=rise, weight_bytes=weights)
    else:
        report.add(name, "skipped", f"{found}, too few to tell from CUDA's own", rise_bytes=rise, weight_bytes=weights)

    for _ in range(TRIES):
        time.sleep(PAUSE_S)
        left = used_bytes(rig) - before
        if has_fallen := left <= min(DRIFT_BYTES, rise / 2):
            break
    if rise > 0:
        report.judge("VRAM falls again", has_fallen, f"to {left / MIB:+.0f} MiB of where it was", left_bytes=left)
    else:
        report.add("VRAM falls again", "skipped", "it never rose")
    compare(rig, report, "afterwards")
