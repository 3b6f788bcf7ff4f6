"""Measures the picker among many models, and a cold first token against Ollama's. Needs Linux and 1.5 GB in /tmp.

python3 benches/library.py --sconce target/release/sconce [--ollama OLLAMA] MODEL.gguf ...
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import hollow_models
from chat import chat
from terminal import Terminal
from versus import LOOPBACK, output, private_server

ROWS, COLUMNS = 40, 120
MODELS, RUNS, PAIRS, THREADS = 200, 9, 5, 2
PICKER = "\x10"
PROMPT = "The keeper of the lighthouse climbed the stairs, and"


def picker_ms(sconce: Path, model: Path, after: str) -> float:
    """From Ctrl+P, pressed as soon as the screen shows `after`, to the frame that counts all the models."""
    with chat([str(sconce), "-m", str(model), "--threads", str(THREADS)], ROWS, COLUMNS) as user:
        screen = Terminal(user, ROWS, COLUMNS)
        screen.wait_for(after)
        return screen.key_ms(PICKER, lambda: screen.shows(f" of ({MODELS + 1}|{MODELS + 2}) "))


def list_ms(sconce: Path, model: Path) -> float:
    started = time.perf_counter()
    listed = output(sconce, "list", "--json", "-m", model)
    elapsed_ms = (time.perf_counter() - started) * 1e3
    if [entry["error"] for entry in json.loads(listed)["models"]] != [None] * (MODELS + 1):
        raise SystemExit(f"sconce did not list {MODELS} usable models beside the one named.")
    return elapsed_ms


def among_many(sconce: Path, model: Path) -> None:
    print(f"| with {MODELS} models, in ms | first run | later runs |\n| --- | --- | --- |")
    measures = {
        "Ctrl+P at the first frame, while a model loads": partial(picker_ms, sconce, model, "F1"),
        "Ctrl+P as soon as it has loaded": partial(picker_ms, sconce, model, "avx|neon|portable"),
        "`sconce list`, which reads every header": partial(list_ms, sconce, model),
    }
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(hollow_models.fill(Path(home), MODELS))
        os.sync()
        for what, measure in measures.items():
            first = []
            for _ in range(RUNS):
                Path(home, "cache/headers.json").unlink(missing_ok=True)
                first.append(measure())
            list_ms(sconce, model)
            later = [measure() for _ in range(RUNS)]
            cells = (f"{statistics.median(values):.0f} ({max(values):.0f})" for values in (first, later))
            print("|", " | ".join([what, *cells]), "|", flush=True)


def sconce_ms(sconce: Path, model: Path) -> float:
    """From starting the process, with nothing remembered."""
    options = ["--json", "--raw", "--temperature", "0", "--max-tokens", "1", "--threads", str(THREADS)]
    with tempfile.TemporaryDirectory() as home:
        command, env = [str(sconce), "run", PROMPT, "-m", str(model), *options], os.environ | {"SCONCE_HOME": home}
        started = time.perf_counter()
        with subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as run:
            if not any(json.loads(line)["event"] == "token" for line in run.stdout or []):
                raise SystemExit("sconce gave no token.")
            return (time.perf_counter() - started) * 1e3


def ollama_ms(address: str) -> float:
    """From the request to a server that is up already, and has to start the process that runs the model."""
    options = {"num_predict": 1, "num_thread": THREADS, "num_ctx": 1024, "temperature": 0}
    body = {"model": "peer", "prompt": PROMPT, "raw": True, "keep_alive": 0, "options": options}
    started = time.perf_counter()
    with LOOPBACK.open(f"http://{address}/api/generate", json.dumps(body).encode()) as reply:
        if not json.loads(reply.readline()).get("response"):
            raise SystemExit("Ollama gave no token.")
        elapsed_ms = (time.perf_counter() - started) * 1e3
        reply.read()
    while json.load(LOOPBACK.open(f"http://{address}/api/ps"))["models"]:
        time.sleep(0.1)
    return elapsed_ms


def first_tokens(sconce: Path, ollama: Path, models: list[Path]) -> None:
    print("\n| first token, cold | sconce ms | Ollama ms | ratio | range |\n| --- | --- | --- | --- | --- |")
    for model in models:
        ours: list[float] = []
        theirs: list[float] = []
        with private_server(ollama, model) as address:
            sides: list[tuple[Callable[[], float], list[float]]] = [
                (partial(sconce_ms, sconce, model), ours),
                (partial(ollama_ms, address), theirs),
            ]
            # The first pair brings the programs and the files into the page cache, and does not count.
            for _ in range(1 + PAIRS):
                for measure, waits in sides:
                    time.sleep(0.5)
                    waits.append(measure())
                sides.reverse()
        ratios = [own / peers for own, peers in zip(ours[1:], theirs[1:], strict=True)]
        waits_ms = " | ".join(f"{statistics.median(side[1:]):.0f}" for side in (ours, theirs))
        spread = f"{statistics.median(ratios):.2f}x | {min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {model.stem} | {waits_ms} | {spread} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--sconce", type=Path, required=True)
    parser.add_argument("--ollama", type=Path)
    args = parser.parse_args()
    among_many(args.sconce, args.models[0])
    if args.ollama:
        first_tokens(args.sconce, args.ollama, args.models)


if __name__ == "__main__":
    main()
