"""Measures what rounding the activations and the KV cache costs, and prints a Markdown table.

    python3 benches/perplexity.py --sconce target/release/sconce --llama-quantize PATH --text FILE MODEL.gguf ...

The baseline is the same weights, which `llama-quantize` writes out as F32, so that they meet f32 activations. That
copy is made in the temporary folder. The text must fit the model's context.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any


def output(*command: object, home: str, text: bytes = b"") -> bytes:
    words = [str(word) for word in command]
    done = subprocess.run(words, env=os.environ | {"SCONCE_HOME": home}, input=text, capture_output=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr.decode(errors='replace')[-2000:]}")
    return done.stdout


def change(found: Any, baseline: Any) -> str:
    error = statistics.mean(abs(a - b) for a, b in zip(found["logprobs"], baseline["logprobs"], strict=True))
    return f"{found['perplexity'] / baseline['perplexity'] - 1:+.2%} ({error:.3f})"


def row(binary: Path, quantiser: Path, model: Path, text: bytes) -> list[str]:
    with tempfile.TemporaryDirectory() as home:

        def score(file: Path, kv: str) -> Any:
            options = ("-m", file, "--device", "cpu", "--quantize", "none", "--kv", kv, "--json")
            return json.loads(output(binary, "score", *options, home=home, text=text))

        floats = Path(home, "floats.gguf")
        output(quantiser, "--allow-requantize", model, floats, "F32", home=home)
        baseline, usual, halved = score(floats, "f16"), score(model, "f16"), score(model, "q8")
    tokens, perplexity = len(baseline["tokens"]), baseline["perplexity"]
    return [model.stem, f"{tokens:,}", f"{perplexity:.3f}", change(usual, baseline), change(halved, usual)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--sconce", type=Path, required=True)
    parser.add_argument("--llama-quantize", type=Path, required=True)
    parser.add_argument("--text", type=Path, required=True)
    args = parser.parse_args()
    print("| file | tokens | perplexity with f32 activations | as it runs | `--kv q8`, against that |")
    print("| --- " * 5 + "|")
    for model in args.models:
        print("|", " | ".join(row(args.sconce, args.llama_quantize, model, args.text.read_bytes())), "|", flush=True)


if __name__ == "__main__":
    main()
