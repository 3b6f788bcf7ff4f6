"""Writes the `kinds-*` adapters of the tests, with the answers that PEFT gives for them.

Needs `pip install torch transformers peft`. Building and testing sconce never run it.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from make_fixtures import FIXTURES, Json, text_case
from tokenizers import Tokenizer

MODELS, ADAPTERS = FIXTURES / "models", FIXTURES / "adapters"
QV = ["q_proj", "v_proj"]
# Each has its base and its LoraConfig.
KINDS: dict[str, tuple[str, Json]] = {
    "embed-head": ("llama", {"target_modules": ["embed_tokens", "lm_head", *QV]}),
    "embed-tied": ("llama", {"target_modules": ["embed_tokens"]}),
    "embed-shared": ("llama", {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}),
    "embed-dora": ("llama", {"target_modules": ["embed_tokens", "lm_head", "k_proj"], "use_dora": True}),
    "saved": ("llama", {"target_modules": QV, "modules_to_save": ["lm_head", "norm", "o_proj"]}),
    "saved-embed": ("llama", {"target_modules": QV, "modules_to_save": ["embed_tokens"]}),
    "saved-shared": ("llama", {"target_modules": QV, "modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
    "bias": ("llama-biased", {"target_modules": QV, "bias": "all", "lora_bias": True}),
    "bias-dora": ("llama-biased", {"target_modules": "all-linear", "use_dora": True}),
    "wide": ("llama-wide", {"target_modules": ["k_proj", "up_proj", "down_proj"], "r": 20, "use_dora": True}),
}
STACKS = {"dora-stacked": {"llama-qv": 0.7, "llama-dora": 0.4, "llama-rslora": -0.3}}


def load(base: str) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(MODELS / base, dtype=torch.float32)


def make_biased_base() -> None:
    config = transformers.AutoConfig.from_pretrained(MODELS / "llama", attention_bias=True, mlp_bias=True)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    model.load_state_dict(load("llama").state_dict(), strict=False)
    for name, weight in model.named_parameters():
        if name.endswith(".bias"):
            weight.normal_(std=0.2)
    model.to(torch.bfloat16).save_pretrained(MODELS / "llama-biased")
    for file in (MODELS / "llama").glob("tokenizer*"):
        shutil.copy(file, MODELS / "llama-biased")


def make_adapter(folder: Path, base: str, settings: Json) -> None:
    config = peft.LoraConfig(**{"r": 4, "lora_alpha": 10, "task_type": "CAUSAL_LM"} | settings)
    model = peft.get_peft_model(load(base), config)
    for name, weight in model.named_parameters():
        # The base's embeddings are saved too when they are a target, and must be seen to replace the base's own.
        if weight.requires_grad or name.endswith("embed_tokens.base_layer.weight"):
            spread = float(weight.square().mean().sqrt())
            weight.add_(torch.randn_like(weight) * (0.2 * spread or 0.03))
    model.peft_config["default"].base_model_name_or_path = base
    model.to(torch.bfloat16).save_pretrained(folder, save_embedding_layers="embed_tokens" in settings["target_modules"])
    (folder / "README.md").unlink()


def write_answers(folder: Path, base: str, scales: dict[str, float], facts: Json) -> None:
    """From the files as they were saved, so that the answers include what PEFT does in loading them."""
    first, *others = scales
    model = peft.PeftModel.from_pretrained(load(base), ADAPTERS / first, adapter_name=first)
    for name in others:
        model.load_adapter(ADAPTERS / name, adapter_name=name)
    model.base_model.set_adapter(list(scales))
    for layer in model.eval().modules():
        if isinstance(layer, peft.tuners.lora.LoraLayer):
            for name, scale in scales.items():
                layer.set_scale(name, scale)
    tokenizer = Tokenizer.from_file(str(MODELS / base / "tokenizer.json"))
    texts = [case["text"] for case in json.loads((MODELS / "llama" / "expected.json").read_bytes())["cases"]]
    answers = facts | {"base": base, "cases": [text_case(model, tokenizer, text) for text in texts[:2]]}
    folder.mkdir(exist_ok=True)
    (folder / "expected.json").write_text(json.dumps(answers, ensure_ascii=False) + "\n", encoding="utf-8")


def main() -> None:
    torch.manual_seed(1)
    with torch.no_grad():
        make_biased_base()
        for kind, (base, settings) in KINDS.items():
            folder = ADAPTERS / f"kinds-{kind}"
            make_adapter(folder, base, settings)
            write_answers(folder, base, {folder.name: 1.0}, {})
        for kind, scales in STACKS.items():
            stack = [{"adapter": name, "scale": scale} for name, scale in scales.items()]
            write_answers(ADAPTERS / f"kinds-{kind}", "llama", scales, {"stack": stack})


if __name__ == "__main__":
    main()
