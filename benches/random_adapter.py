"""A rank-16 adapter on every linear layer of SmolLM2-360M. Its weights are random, and too small to derail answers."""

import json
import random
import struct
from collections.abc import Iterator
from pathlib import Path

from tensor_files import safetensors_header

RANK, ALPHA, LAYERS = 16, 32, 32
# The name in a checkpoint and in GGUF, then the widths in and out.
LINEARS = [
    ("self_attn.q_proj", "attn_q", 960, 960),
    ("self_attn.k_proj", "attn_k", 960, 320),
    ("self_attn.v_proj", "attn_v", 960, 320),
    ("self_attn.o_proj", "attn_output", 960, 960),
    ("mlp.gate_proj", "ffn_gate", 960, 2560),
    ("mlp.up_proj", "ffn_up", 960, 2560),
    ("mlp.down_proj", "ffn_down", 2560, 960),
]


def factors() -> Iterator[tuple[str, str, int, int]]:
    """Each A and B: its name in PEFT and in GGUF, its rows and its columns."""
    for layer in range(LAYERS):
        for module, short, wide_in, wide_out in LINEARS:
            for half, rows, cols in (("A", RANK, wide_in), ("B", wide_out, RANK)):
                peft = f"base_model.model.model.layers.{layer}.{module}.lora_{half}.weight"
                yield peft, f"blk.{layer}.{short}.weight.lora_{half.lower()}", rows, cols


def weights(code: str) -> bytes:
    """All of them, as the `struct` type `code`."""
    rng, count = random.Random(0), sum(rows * cols for _, _, rows, cols in factors())
    return struct.pack(f"<{count}{code}", *rng.choices([rng.gauss(0, 0.005) for _ in range(4096)], k=count))


def write_peft(folder: Path) -> None:
    """In F32, as PEFT saves it."""
    header = safetensors_header({name: [rows, cols] for name, _, rows, cols in factors()}, "F32", 4)
    folder.mkdir(parents=True)
    (folder / "adapter_model.safetensors").write_bytes(header + weights("f"))
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": RANK, "lora_alpha": ALPHA}))


def write_gguf(path: Path) -> None:
    """In F16, which is the form that Ollama runs fastest."""

    def string(text: str) -> bytes:
        return struct.pack("<Q", len(text)) + text.encode()

    keys = {"general.architecture": "llama", "general.type": "adapter", "adapter.type": "lora"}
    header = b"GGUF" + struct.pack("<IQQ", 3, len(list(factors())), len(keys) + 1)
    header += b"".join(string(key) + struct.pack("<I", 8) + string(value) for key, value in keys.items())
    header += string("adapter.lora.alpha") + struct.pack("<If", 6, ALPHA)
    offset = 0
    for _, name, rows, cols in factors():
        header += string(name) + struct.pack("<IQQIQ", 2, cols, rows, 1, offset)
        offset += 2 * rows * cols
    path.write_bytes(header + bytes(-len(header) % 32) + weights("e"))
