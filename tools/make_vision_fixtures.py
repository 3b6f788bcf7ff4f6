"""Writes the `mmproj` files of the tiny vision models, pictures in every format, and the real SmolVLM's answers.

    python3 tools/make_vision_fixtures.py PATH/TO/llama-mtmd-cli

It fails unless llama.cpp reads Gemma's `mmproj` and answers as transformers does.
Needs `pip install torch transformers pillow gguf`. Building and testing sconce never run it.
"""

import json
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from safetensors.torch import load_file
from transformers import AutoModelForImageTextToText, AutoProcessor, AutoTokenizer

FOLDER = Path(__file__).resolve().parent.parent / "tests" / "fixtures" / "vision"
REAL = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUESTION = "Describe the picture."
# A name, a size, sconce's detail, and the longest side that it stands for.
SCENES = [
    ("banner", (900, 210), "full", 2048),
    ("tower", (130, 560), "full", 2048),
    ("tile", (300, 300), "medium", 1024),
    ("photo", (640, 480), "low", 512),
]


def write_projector(family: str) -> None:
    config = json.loads((FOLDER / family / "config.json").read_text())
    tower, is_gemma = config["vision_config"], family == "gemma3"
    writer = gguf.GGUFWriter(FOLDER / f"mmproj-{family}-f16.gguf", "clip")
    writer.add_type("mmproj")
    writer.add_bool("clip.has_vision_encoder", True)
    writer.add_bool("clip.use_gelu", True)
    writer.add_string("clip.projector_type", "gemma3" if is_gemma else "idefics3")
    counts = {
        "projection_dim": config["text_config"]["hidden_size"],
        "image_size": tower["image_size"],
        "patch_size": tower["patch_size"],
        "embedding_length": tower["hidden_size"],
        "feed_forward_length": tower["intermediate_size"],
        "block_count": tower["num_hidden_layers"],
        "attention.head_count": tower["num_attention_heads"],
        "projector.scale_factor": 2,
    }
    for key, count in (counts | ({} if is_gemma else {"preproc_image_size": 64})).items():
        writer.add_uint32(f"clip.vision.{key}", count)
    writer.add_float32("clip.vision.attention.layer_norm_epsilon", 1e-6)
    for key in ("image_mean", "image_std"):
        writer.add_array(f"clip.vision.{key}", [0.5] * 3)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, tower["num_hidden_layers"])
    for name, tensor in load_file(FOLDER / family / "model.safetensors").items():
        if any(module in name for module in ("vision_", "connector", "multi_modal")):
            values = tensor.float().numpy() + np.float32("soft_emb_norm" in name)
            is_half = values.ndim == 2 and "position" not in name
            theirs = names.get_name(name.replace("_weight", ".weight"), try_suffixes=(".weight", ".bias"))
            writer.add_tensor(theirs, values.astype(np.float16) if is_half else values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def confirm(peer: str) -> None:
    """Only Gemma's: for SmolVLM llama.cpp needs a token for a blank line, which the tiny vocabulary lacks."""
    case = json.loads((FOLDER / "gemma3" / "expected.json").read_text())["cases"][0]
    files = [
        "-m",
        FOLDER / "gemma3.gguf",
        "--mmproj",
        FOLDER / "mmproj-gemma3-f16.gguf",
        "--image",
        FOLDER / case["image"],
    ]
    # llama.cpp leaves out the blank lines that Gemma's processor puts around a picture.
    asked = [
        "-p",
        "\n\n<__media__>\n\n" + case["messages"][0]["content"][1]["text"],
        "--jinja",
        "--temp",
        "0",
        "-n",
        "16",
    ]
    found = subprocess.run([peer, *map(str, files), *asked], capture_output=True, check=True).stdout.strip()
    pieces = AutoTokenizer.from_pretrained(FOLDER / "gemma3").convert_ids_to_tokens(case["greedy"])
    wanted = b"".join(bytes.fromhex(one[3:5]) if one[:3] == "<0x" else one.replace("▁", " ").encode() for one in pieces)
    if found != wanted.strip():
        raise SystemExit(f"llama.cpp writes {found!r}, and transformers {wanted!r}.")


def write_formats() -> None:
    """Each shows as red above left, blue above right, and white below. The grey ones have black for both colours."""
    folder = FOLDER / "formats"
    folder.mkdir(exist_ok=True)
    plain = Image.new("RGB", (64, 32), "white")
    plain.paste("red", (0, 0, 32, 16))
    plain.paste("blue", (32, 0, 64, 16))
    for name in ("plain.png", "plain.jpg", "plain.webp"):
        plain.save(folder / name, quality=95)
    plain.save(folder / "progressive.jpg", quality=95, progressive=True)
    plain.convert("CMYK").save(folder / "cmyk.jpg", quality=95)
    plain.save(folder / "moving.gif", save_all=True, append_images=[Image.new("RGB", plain.size, "green")])
    turned = Image.Exif()
    turned[0x0112] = 6
    for name in ("turned.jpg", "turned.webp", "turned.png"):
        plain.rotate(90, expand=True).save(folder / name, quality=95, exif=turned)
    clear = plain.convert("RGBA")
    clear.paste((0, 0, 0, 0), (0, 16, 64, 32))
    for name in ("clear.png", "clear.webp", "clear.gif"):
        clear.save(folder / name, lossless=True)
    grey = plain.getchannel("G")
    grey.save(folder / "grey.jpg", quality=95)
    Image.fromarray(np.array(grey).astype(np.uint16) * 257).save(folder / "grey-16.png")


def scene(size: tuple[int, int]) -> Image.Image:
    (width, height), unit = size, min(size) // 4
    picture = Image.new("RGB", size, "lightskyblue")
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, height * 2 // 3, width, height), "forestgreen")
    draw.circle((width - unit - 5, unit + 5), unit * 3 // 4, "gold")
    draw.rectangle((unit // 2, height * 2 // 3 - unit, unit * 2, height * 2 // 3), "firebrick")
    draw.text((unit // 2, height - unit), "LAMP 42", "white", ImageFont.load_default(unit * 2 // 3))
    return picture


def write_real_answers() -> None:
    processor, cases = AutoProcessor.from_pretrained(REAL), []
    model = AutoModelForImageTextToText.from_pretrained(REAL, dtype=torch.float32)
    messages = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": QUESTION}]}]
    text = processor.apply_chat_template(messages, add_generation_prompt=True)
    for name, size, detail, longest in SCENES:
        scene(size).save(FOLDER / f"{name}.png", optimize=True)
        inputs = processor(text=text, images=[scene(size)], size={"longest_edge": longest}, return_tensors="pt")
        out = model.generate(
            **inputs, max_new_tokens=24, do_sample=False, output_logits=True, return_dict_in_generate=True
        )
        tokens, best = inputs["input_ids"][0].tolist(), torch.cat(out.logits).topk(2).values
        margins = [round(margin, 4) for margin in (best[:, 0] - best[:, 1]).tolist()]
        greedy = out.sequences[0, len(tokens) :].tolist()
        cases.append(
            {
                "image": f"{name}.png",
                "detail": detail,
                "messages": messages,
                "tokens": tokens,
                "greedy": greedy,
                "greedy_margin": margins,
            }
        )
        print(name, processor.decode(greedy), min(margins))
    (FOLDER / "smolvlm-256m.json").write_text(json.dumps({"cases": cases}) + "\n")


def main() -> None:
    write_formats()
    for family in ("gemma3", "smolvlm"):
        write_projector(family)
    confirm(sys.argv[1])
    write_real_answers()


if __name__ == "__main__":
    main()
