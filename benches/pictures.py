"""Times the first token for a picture against transformers on the same cores, and prints a Markdown table.

    python3 benches/pictures.py --sconce target/release/sconce PATH/TO/SmolVLM-256M-Instruct

Both have their weights loaded, and start from a picture's file that neither has seen. transformers is fastest in
F32, unless the processor has BF16 arithmetic.
Needs `pip install torch transformers pillow`. Run nothing else meanwhile.
"""

import argparse
import tempfile
import time
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor
from warm import PAIRS, Engine, spread

PHOTO = Path(__file__).resolve().parent.parent / "tests" / "fixtures" / "vision" / "photo.png"
QUESTION = "Describe the picture."
LONGEST = {"low": 512, "medium": 1024, "full": 2048}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--sconce", required=True)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--details", nargs="+", default=list(LONGEST))
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32", help="of transformers")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    processor = AutoProcessor.from_pretrained(args.model)
    model = AutoModelForImageTextToText.from_pretrained(args.model, dtype=getattr(torch, args.dtype))
    parts = [{"type": "image"}, {"type": "text", "text": QUESTION}]
    text = processor.apply_chat_template([{"role": "user", "content": parts}], add_generation_prompt=True)

    with (
        tempfile.TemporaryDirectory() as folder,
        Engine(args.sconce, "-m", args.model, "--threads", str(args.threads)) as engine,
    ):
        file = Path(folder) / "photo.png"
        first = {"role": "user", "content": QUESTION, "images": [str(file)]}

        def seconds(is_ours: bool, detail: str) -> float:
            started = time.perf_counter()
            if is_ours:
                engine.ask(messages=[first], detail=detail, max_tokens=1)
            else:
                size = {"longest_edge": LONGEST[detail]}
                model.generate(
                    **processor(text=text, images=[Image.open(file)], size=size, return_tensors="pt"), max_new_tokens=1
                )
            return time.perf_counter() - started

        print(
            "| detail | tokens | sconce, s | transformers, s | ratio | a follow-up's first token |\n"
            + "| --- " * 6
            + "|"
        )
        picture = Image.open(PHOTO)
        picture.save(file)
        for is_ours in (True, False):
            seconds(is_ours, "low")
        for detail in args.details:
            times: dict[bool, list[float]] = {True: [], False: []}
            for pair in range(PAIRS):
                picture.putpixel((0, 0), (pair, 0, 0))
                picture.save(file)
                for is_ours in sorted(times, reverse=bool(pair % 2)):
                    times[is_ours].append(seconds(is_ours, detail))
            later = [
                {"role": "assistant", "content": "A sunny field."},
                {"role": "user", "content": "What colour is the sky?"},
            ]
            done = engine.ask(messages=[first, *later], detail=detail, max_tokens=1)
            ratios = [theirs / ours for theirs, ours in zip(times[False], times[True], strict=True)]
            follow_up = f"{done['first_token_ms']:.0f} ms, {done['encoded_tiles']} tiles encoded"
            cells = [
                detail,
                str(done["cached_tokens"]),
                spread(times[True], 1),
                spread(times[False], 1),
                spread(ratios, 2, "x"),
                follow_up,
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
