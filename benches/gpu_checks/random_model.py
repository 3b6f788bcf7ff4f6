"""A BF16 Llama with random weights, and a tokenizer in which a text is its token ids."""

import json
import math
import random
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensor_files import safetensors_header

from .report import require

# Weights go round a pool of this many. It is a prime, so that no two rows of a matrix are the same.
POOL_VALUES = 4_194_301
BF16_ONE = b"\x80\x3f"


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    ffn_width: int
    heads: int
    kv_heads: int
    vocab: int

    def tensors(self) -> dict[str, list[int]]:
        """The head is the embedding table."""
        width, ffn, kv = self.width, self.ffn_width, self.width // self.heads * self.kv_heads
        layer = {
            "input_layernorm": [width],
            "self_attn.q_proj": [width, width],
            "self_attn.k_proj": [kv, width],
            "self_attn.v_proj": [kv, width],
            "self_attn.o_proj": [width, width],
            "post_attention_layernorm": [width],
            "mlp.gate_proj": [ffn, width],
            "mlp.up_proj": [ffn, width],
            "mlp.down_proj": [width, ffn],
        }
        layers = {f"model.layers.{n}.{name}.weight": dims for n in range(self.layers) for name, dims in layer.items()}
        return {"model.embed_tokens.weight": [self.vocab, width], **layers, "model.norm.weight": [width]}

    def parameters(self) -> int:
        return sum(map(math.prod, self.tensors().values()))

    def bytes(self) -> int:
        return 2 * self.parameters()

    def config(self) -> dict[str, Any]:
        return {
            "architectures": ["LlamaForCausalLM"],
            "model_type": "llama",
            "num_hidden_layers": self.layers,
            "hidden_size": self.width,
            "intermediate_size": self.ffn_width,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "head_dim": self.width // self.heads,
            "vocab_size": self.vocab,
            "hidden_act": "silu",
            "rms_norm_eps": 1e-5,
            "max_position_embeddings": 131072,
            "rope_theta": 500000.0,
            "rope_scaling": {
                "rope_type": "llama3",
                "factor": 32.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 8192,
            },
            "tie_word_embeddings": True,
            "torch_dtype": "bfloat16",
        }


LLAMA_3B = Shape(layers=28, width=3072, ffn_width=8192, heads=24, kv_heads=8, vocab=128256)
SHAPES = {"3b": LLAMA_3B, "small": Shape(layers=2, width=384, ffn_width=1024, heads=3, kv_heads=1, vocab=4096)}


def spell(ids: Iterable[int]) -> str:
    """All tokens are as long as each other, so none is a part of another."""
    return "".join(f" {token:06}" for token in ids)


def write_text_files(folder: Path, config: dict[str, Any]) -> None:
    """All of a model but its weights. It has no special tokens, so only a limit or a stop string ends an answer."""
    vocab = {spell([token]).replace(" ", "Ġ"): token for token in range(config["vocab_size"])}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    model = {"type": "BPE", "ignore_merges": True, "vocab": vocab, "merges": []}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": byte_level, "decoder": byte_level}
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer | {"model": model}))
    (folder / "config.json").write_text(json.dumps(config | {"bos_token_id": None, "eos_token_id": None}))


def random_values(count: int) -> bytearray:
    """Of either sign and from 2^-7 to 2^-5, which is near the deviation of 0.02 that training starts from."""
    values = bytearray(random.Random(0).randbytes(2 * count))
    values[1::2] = values[1::2].translate(bytes(byte & 0x80 | 0x3C for byte in range(256)))
    return values


def write(folder: Path, shape: Shape) -> Path:
    free = shutil.disk_usage(folder.parent).free
    require(
        free > shape.bytes(),
        f"the model takes {shape.bytes() / 1e9:.1f} GB, and {folder.parent} has {free / 1e9:.1f}. Set TMPDIR.",
    )
    write_text_files(folder, shape.config())
    pool, at = memoryview(random_values(POOL_VALUES)), 0
    with (folder / "model.safetensors").open("wb") as file:
        file.write(safetensors_header(shape.tensors(), "BF16", 2))
        for dims in shape.tensors().values():
            if len(dims) == 1:
                file.write(BF16_ONE * dims[0])
                continue
            left = 2 * math.prod(dims)
            while left:
                written = file.write(pool[at : at + left])
                left, at = left - written, (at + written) % len(pool)
    return folder
