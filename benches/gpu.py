"""Checks sconce on a real GPU. Needs Python 3.10, a built binary and tests/fixtures, and no network.

    python3 benches/gpu.py target/release/sconce [--device cuda] [--only PART ...] [--json FILE]

parts:
  reference  every fixture's answers, with all layers on the device and with one
  sampling   sampling on the device against the host, and stop strings within a queue of steps
  swaps      adapters swapped in one warm engine
  nvml       `sconce doctor` against nvidia-smi, and VRAM while a model is loaded and afterwards
  speed      tok/s beside transformers, if this Python has it, and against the memory's bandwidth

The last two write a model with random weights to the temporary folder (TMPDIR): 6.4 GB, and 5.2 GB more once it is
quantised. Run nothing else on the card meanwhile. Exits with 1 if a check fails or a target is missed. What could
not be checked is listed as skipped.
"""

import argparse
import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from gpu_checks import nvml, reference, sampling, speed, swaps
from gpu_checks.random_model import SHAPES
from gpu_checks.report import Report
from gpu_checks.rig import Rig, find_card
from gpu_checks.sconce import Sconce

PARTS: dict[str, Callable[[Rig, Report], None]] = {
    "reference": reference.check,
    "sampling": sampling.check,
    "swaps": swaps.check,
    "nvml": nvml.check,
    "speed": speed.check,
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    option = parser.add_argument
    option("sconce", help="the binary")
    option("--device", default="cuda", help="cuda (the default), cuda:N, metal or candle-cpu")
    option("--only", nargs="+", action="extend", choices=PARTS, metavar="PART", help="run these parts alone")
    option("--shape", default="3b", choices=SHAPES, help="of the random model; targets are judged on 3b, the default")
    option("--bandwidth", type=float, metavar="GB/s", help="the memory's limit, in place of NVML's")
    option("--json", type=Path, metavar="FILE", help="also write the checks here, as they finish")
    option("--fixtures", type=Path, default=Path(__file__).resolve().parents[1] / "tests/fixtures", metavar="FOLDER")
    option("--jobs", type=int, metavar="N", help="processes at once for the reference answers; by default up to 8")
    option("--timeout", type=float, default=300, metavar="SECONDS", help="for one reply from sconce; 300 by default")
    args = parser.parse_args()
    if not shutil.which(args.sconce):
        parser.error(f"{args.sconce} is not a program that can be run")
    if not re.fullmatch(r"cuda(:\d+)?|metal|candle-cpu", args.device):
        parser.error("--device is cuda, cuda:N, metal or candle-cpu")
    if not (args.fixtures / "models/llama/expected.json").is_file():
        parser.error(f"the fixtures are not in {args.fixtures}; give their folder with --fixtures")
    if args.json and (args.json.is_dir() or not os.access(args.json.parent, os.W_OK)):
        parser.error(f"{args.json} cannot be written")
    for name in ("bandwidth", "jobs", "timeout"):
        if (value := getattr(args, name)) is not None and not value > 0:
            parser.error(f"--{name} must be above 0")
    return args


def main() -> int:
    args = arguments()
    # A time limit should not leave gigabytes behind in the temporary folder.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report, fixtures = Report(args.json), args.fixtures.resolve()
    with tempfile.TemporaryDirectory(prefix="sconce-gpu-") as folder:
        os.environ.update(SCONCE_HOME=folder, HF_HUB_OFFLINE="1")
        if not os.access(os.path.expanduser("~"), os.W_OK):
            # With nowhere to keep the kernels that it compiles, the driver would do so again in every process.
            os.environ.setdefault("CUDA_CACHE_PATH", str(Path(folder, "kernels")))
        sconce, rig = Sconce(args.sconce, args.device, args.timeout), None
        with report.part("device"):
            sconce, card = find_card(sconce, fixtures, report)
            rig = Rig(sconce, card, fixtures, Path(folder), SHAPES[args.shape], args.jobs, args.bandwidth)
        for name, check in PARTS.items():
            if rig and name in (args.only or PARTS):
                with report.part(name):
                    check(rig, report)
    return report.finish()


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("Interrupted. --only runs a part alone.")
