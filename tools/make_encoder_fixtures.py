"""Writes tiny sentence encoders, and the embeddings that sentence-transformers gives with them and with real models.

Needs `pip install torch sentence-transformers`. Building and testing sconce never run it.
"""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

Json = dict[str, Any]

FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "fixtures"
FOLDER = FIXTURES / "encoders"
WIDTH, LAYERS, HEADS, POSITIONS = 32, 2, 4, 160
TEXTS = [
    "The lamp is lit.",
    "a",
    "  Order 12045 left ZÜRICH at 07:15 with   86 crates (€1,299.50). 你好 🙂 ",
    "SELECT name FROM ships WHERE tons > 500;",
    " ".join(f"On day {day} the ferry carried {day * 37 % 101} people across the lake." for day in range(1, 41)),
]
SPECIALS = {"cls_token": "[CLS]", "pad_token": "[PAD]", "sep_token": "[SEP]", "unk_token": "[UNK]"}
POOLINGS = ["cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken"]


@dataclass(frozen=True)
class Tiny:
    poolings: list[str]
    most_tokens: int = 48
    dense: bool = False
    prompt: str = ""
    is_saved_anew: bool = False
    config: Json = field(default_factory=dict)


TINY = {
    "bert": Tiny(["mean_tokens"], config={"intermediate_size": 64}),
    "distilbert": Tiny(["cls_token", "max_tokens"], dense=True, config={"hidden_dim": 64}),
    "roberta": Tiny(["weightedmean_tokens", "lasttoken"], config={"intermediate_size": 64, "hidden_act": "gelu_new"}),
    "mpnet": Tiny(["mean_sqrt_len_tokens"], 150, prompt="ask: ", is_saved_anew=True, config={"intermediate_size": 64}),
}


def dump(path: Path, contents: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(contents, ensure_ascii=False) + "\n", encoding="utf-8")


def word_pieces() -> Tokenizer:
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    words = ["the", "lamp", "ferry", "day", "people", "lake", "select", "from", "##ing", "##ed"]
    pieces = [*SPECIALS.values(), *letters, *(f"##{letter}" for letter in letters), *".,:;()>?", *words]
    tokenizer = Tokenizer(models.WordPiece({piece: at for at, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    return tokenizer


def write_tiny(kind: str, tiny: Tiny, folder: Path) -> None:
    torch.manual_seed(len(kind))
    tokenizer = word_pieces()
    sizes = {"hidden_size": WIDTH, "num_hidden_layers": LAYERS, "num_attention_heads": HEADS, "pad_token_id": 1}
    sizes |= {"vocab_size": tokenizer.get_vocab_size(), "max_position_embeddings": POSITIONS}
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes, **tiny.config))
    for name, values in model.named_parameters():
        is_gain = "norm" in name.lower() and name.endswith("weight")
        values.normal_(float(is_gain), 1.0 if "relative" in name else 0.2)
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    dump(folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast", **SPECIALS})
    dump(folder / "sentence_bert_config.json", {"max_seq_length": tiny.most_tokens, "do_lower_case": False})
    pooling: Json = {f"pooling_mode_{mode}": mode in tiny.poolings for mode in POOLINGS}
    pooling |= {"word_embedding_dimension": WIDTH, "include_prompt": not tiny.prompt}
    dump(folder / "1_Pooling/config.json", pooling)
    modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
    if tiny.dense:
        modules.append(("2_Dense", "Dense"))
        wide, activation = WIDTH * len(tiny.poolings), "torch.nn.modules.activation.Tanh"
        dump(
            folder / "2_Dense/config.json", {"in_features": wide, "out_features": 24, "activation_function": activation}
        )
        weights = {"linear.weight": torch.randn(24, wide) * 0.1, "linear.bias": torch.randn(24) * 0.1}
        save_file(weights, folder / "2_Dense/model.safetensors")
    listed = [
        {"idx": at, "name": str(at), "path": path, "type": f"sentence_transformers.models.{name}"}
        for at, (path, name) in enumerate(modules)
    ]
    dump(folder / "modules.json", listed)
    if tiny.prompt:
        prompts = {"prompts": {"query": tiny.prompt}, "default_prompt_name": "query"}
        dump(folder / "config_sentence_transformers.json", prompts)
    if tiny.is_saved_anew:
        SentenceTransformer(str(folder)).save(f"{folder}.new", create_model_card=False)
        shutil.rmtree(folder)
        Path(f"{folder}.new").rename(folder)


def rounded(vectors: Any) -> list[list[float]]:
    return [[round(x, 5) for x in vector.tolist()] for vector in vectors]


def embeddings(name: str) -> list[list[float]]:
    return rounded(SentenceTransformer(name, device="cpu").encode(TEXTS, normalize_embeddings=True))


def hidden_states(folder: Path) -> list[list[float]]:
    """The mean of a chat model's last hidden states, for the texts that fit its context."""
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).eval()
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokens = [torch.tensor([tokenizer.encode(text.strip()).ids]) for text in TEXTS[:-1]]
    return rounded(torch.nn.functional.normalize(model(ids).last_hidden_state[0].mean(0), dim=0) for ids in tokens)


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    answers = {"sentence-transformers/all-MiniLM-L6-v2": embeddings("sentence-transformers/all-MiniLM-L6-v2")}
    for kind, tiny in TINY.items():
        write_tiny(kind, tiny, FOLDER / kind)
        answers[f"encoders/{kind}"] = embeddings(str(FOLDER / kind))
    for name in ("models/llama", "models/qwen3.5"):
        answers[name] = hidden_states(FIXTURES / name)
    dump(FOLDER / "expected.json", {"texts": TEXTS, "embeddings": answers})


if __name__ == "__main__":
    with torch.no_grad():
        main()
