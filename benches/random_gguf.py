"""Writes GGUF files of real sizes with random weights, to measure speed on. Needs `pip install gguf`.

    python3 benches/random_gguf.py FOLDER SHAPE:TYPE ...

Every matrix has the one type. The text that such a model writes is noise.
"""

import argparse
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np

Type = gguf.GGMLQuantizationType
HEAD_DIM = 128
# Matrices are cut from this many different weights, over and over.
POOL = 256 * 4099


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    vocab: int = 151_936
    experts: int = 0
    active: int = 0


SHAPES = {
    "qwen3-0.6b": Shape(28, 1024, 3072, 16, 8),
    # Half its layers and a small vocabulary, to go through every type quickly.
    "qwen3-0.6b-half": Shape(14, 1024, 3072, 16, 8, vocab=32_000),
    "qwen3-4b": Shape(36, 2560, 9728, 32, 8),
    # A quarter of its layers, so that it fits a small machine.
    "qwen3-30b-a3b-quarter": Shape(12, 2048, 768, 32, 4, experts=128, active=8),
    # The size and the vocabulary of Gemma 3 270M.
    "wide-vocabulary": Shape(18, 640, 2048, 8, 2, vocab=262_144),
}

# Where a block has its scales, each with a factor that centres the weights on zero.
SCALES: dict[str, dict[int, float]] = {
    "Q4_1": {0: 1, 2: -7.5},
    "Q5_1": {0: 1, 2: -15.5},
    "Q2_K": {80: 1, 82: 1.5},
    "Q3_K": {108: 1},
    "Q4_K": {0: 1, 2: 7.5},
    "Q5_K": {0: 1, 2: 15.5},
    "Q6_K": {208: 1},
}


def pool(kind: Any, deviation: float) -> Any:
    """The bytes of `POOL` weights."""
    rng, (length, size) = np.random.default_rng(0), gguf.GGML_QUANT_SIZES[kind]
    if length == 1:
        return gguf.quantize(rng.normal(0, deviation, POOL).astype(np.float32), kind).view(np.uint8)
    blocks = rng.integers(0, 256, (POOL // length, size), dtype=np.uint8)

    def set_scales(scale: float) -> None:
        for at, factor in SCALES.get(kind.name, {0: 1}).items():
            blocks[:, at : at + 2] = np.array([scale * factor], np.float16).view(np.uint8)

    set_scales(1)
    set_scales(deviation / float(gguf.dequantize(blocks, kind).std()))
    return blocks.ravel()


def matrices(shape: Shape) -> dict[str, tuple[int, ...]]:
    width, hidden, queries, keys = shape.width, shape.hidden, shape.heads * HEAD_DIM, shape.kv_heads * HEAD_DIM
    layer: dict[str, tuple[int, ...]] = {"attn_q": (queries, width), "attn_output": (width, queries)}
    layer |= {"attn_k": (keys, width), "attn_v": (keys, width)}
    for name, size in {"gate": (hidden, width), "up": (hidden, width), "down": (width, hidden)}.items():
        layer |= {f"ffn_{name}_exps": (shape.experts, *size)} if shape.experts else {f"ffn_{name}": size}
    return {f"blk.{index}.{name}": size for index in range(shape.layers) for name, size in layer.items()}


def describe(writer: Any, shape: Shape) -> None:
    writer.add_block_count(shape.layers)
    writer.add_context_length(32_768)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(HEAD_DIM)
    writer.add_value_length(HEAD_DIM)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(1e6)
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(shape.active)
        writer.add_expert_feed_forward_length(shape.hidden)
    letters = list(gguf.vocab.bytes_to_unicode().values())
    words = [f"Ġw{number:x}" for number in range(shape.vocab - len(letters) - 2)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(["<|endoftext|>", *letters, "Ġw", *words])
    writer.add_token_types([gguf.TokenType.CONTROL] + [gguf.TokenType.NORMAL] * (shape.vocab - 1))
    writer.add_token_merges(["Ġ w"])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(0)


def write(path: Path, shape: Shape, kind: Any) -> None:
    writer = gguf.GGUFWriter(path, "qwen3moe" if shape.experts else "qwen3", use_temp_file=True)
    describe(writer, shape)

    def add(name: str, size: tuple[int, ...], source: Any) -> None:
        stored = gguf.quant_shape_to_byte_shape(size, kind)
        writer.add_tensor(f"{name}.weight", np.resize(source, math.prod(stored)).reshape(stored), raw_dtype=kind)

    # The embedding outweighs what the layers add, so that tokens stay unlike each other and choose unlike experts.
    add("token_embd", (shape.vocab, shape.width), pool(kind, 0.1))
    small = pool(kind, 0.1 / math.sqrt(shape.width))
    for name, size in matrices(shape).items():
        add(name, size, small)
    rng = np.random.default_rng(1)
    norms = {"attn_norm": shape.width, "ffn_norm": shape.width, "attn_q_norm": HEAD_DIM, "attn_k_norm": HEAD_DIM}
    for index in range(shape.layers):
        for name, length in norms.items():
            writer.add_tensor(f"blk.{index}.{name}.weight", np.ones(length, np.float32))
        if shape.experts:
            router = rng.normal(0, 0.02, (shape.experts, shape.width)).astype(np.float32)
            writer.add_tensor(f"blk.{index}.ffn_gate_inp.weight", router)
    # Random signs keep a token from predicting itself through the tied head.
    writer.add_tensor("output_norm.weight", rng.choice([-1, 1], shape.width).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="+", metavar="SHAPE:TYPE", help=f"the shapes are {', '.join(SHAPES)}")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for model in args.models:
        shape, _, kind = model.partition(":")
        if shape not in SHAPES or kind.upper() not in Type.__members__:
            parser.error(f"{model} is not a shape and a type, such as qwen3-0.6b:Q4_K")
        write(args.folder / f"{shape}-{kind.upper()}.gguf", SHAPES[shape], Type[kind.upper()])


if __name__ == "__main__":
    main()
