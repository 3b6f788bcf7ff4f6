"""Writes the right answers that come from transformers: make_fixtures.py [--model NAME_OR_FOLDER].

Needs `pip install torch transformers peft`. Building and testing sconce never run it.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

Json = dict[str, Any]

FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "fixtures"
GREEDY_STEPS = 16
TEXTS = [
    "The capital of France is Paris, and the capital of Japan is",
    "def fibonacci(n):\n    if n < 2:\n        return n\n    return",
    "Order  12045 left Zürich on 3 May 2024 at 07:15 with   86 crates (€1,299.50). 你好 🙂\n\n"
    + "".join(f"On day {day} the ferry carried {day * 37 % 101} people across the lake. " for day in range(1, 21))
    + "On day",
]
MESSAGES = [
    {"role": "user", "content": "Name a planet."},
    {"role": "assistant", "content": "Mars."},
    {"role": "user", "content": "How many moons does it have?"},
]
SAMPLING_CASES: list[Json] = [
    {"temperature": 1.0},
    {"temperature": 0.5},
    {"top_k": 5},
    {"top_p": 0.8},
    {"top_p": 0.01},
    {"min_p": 0.1},
    {"repeat_penalty": 1.5},
    {"temperature": 1.6, "top_k": 20, "top_p": 0.9, "min_p": 0.05, "repeat_penalty": 1.3},
    {"temperature": 2.0, "top_p": 0.95, "min_p": 0.2},
]


def text_case(model: Any, tokenizer: Tokenizer, text: str) -> Json:
    tokens = tokenizer.encode(text).ids
    scores = model(torch.tensor([tokens])).logits[0].log_softmax(-1)
    greedy: list[int] = []
    margins: list[float] = []
    while len(greedy) < GREEDY_STEPS:
        values, ids = model(torch.tensor([tokens + greedy])).logits[0, -1].topk(2)
        if int(ids[0]) in torch.tensor(model.generation_config.eos_token_id):
            break
        greedy.append(int(ids[0]))
        margins.append(round(float(values[0] - values[1]), 4))
    logprobs = [round(float(scores[at, token]), 5) for at, token in enumerate(tokens[1:])]
    return {"text": text, "tokens": tokens, "logprobs": logprobs, "greedy": greedy, "greedy_margin": margins}


def real_model(name: str) -> Json:
    folder = name if Path(name).is_dir() else snapshot_download(name, allow_patterns=["*.json", "model.safetensors"])
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    # AutoTokenizer splits spaces before digits differently from the file that the model was trained with.
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    templater = transformers.AutoTokenizer.from_pretrained(folder)
    prompt = templater.apply_chat_template(MESSAGES, add_generation_prompt=True, tokenize=False)
    return {
        "cases": [text_case(model, tokenizer, text) for text in TEXTS],
        "chat": {
            "messages": MESSAGES,
            "text": prompt,
            "tokens": tokenizer.encode(prompt, add_special_tokens=False).ids,
        },
    }


def sampling() -> Json:
    logits = (torch.randn(1, 200, generator=torch.Generator().manual_seed(1)) * 2).round(decimals=3)
    ranked = logits[0].argsort(descending=True).tolist()
    history = [ranked[0], ranked[3], ranked[0], ranked[120], ranked[-1]]
    steps = {
        "repeat_penalty": transformers.RepetitionPenaltyLogitsProcessor,
        "temperature": transformers.TemperatureLogitsWarper,
        "top_k": transformers.TopKLogitsWarper,
        "top_p": transformers.TopPLogitsWarper,
        "min_p": transformers.MinPLogitsWarper,
    }
    cases = []
    for settings in SAMPLING_CASES:
        chain = transformers.LogitsProcessorList(step(settings[key]) for key, step in steps.items() if key in settings)
        probabilities = chain(torch.tensor([history]), logits.clone()).softmax(-1)[0]
        cases.append(settings | {"probabilities": [float(f"{p:.5g}") for p in probabilities.tolist()]})
    return {"logits": [round(x, 3) for x in logits[0].tolist()], "history": history, "cases": cases}


def strength(adapter: str) -> list[float]:
    """The norm of what it adds to each layer, up to the last that it changes."""
    base = transformers.AutoModelForCausalLM.from_pretrained(FIXTURES / "models/llama", dtype=torch.float32)
    peft.PeftModel.from_pretrained(base, FIXTURES / "adapters" / adapter)
    norms = []
    for layer in base.model.layers:
        changes = [part.get_delta_weight("default") for part in layer.modules() if hasattr(part, "lora_A")]
        norms.append(round(sum(float(change.square().sum()) for change in changes) ** 0.5, 5))
    while not norms[-1]:
        norms.pop()
    return norms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    model = parser.parse_args().model
    with torch.no_grad():
        strengths = {adapter: strength(adapter) for adapter in ("llama-all", "llama-layers", "llama-rslora")}
        files = {"sampling.json": sampling(), "strength.json": strengths, "smollm2-135m.json": real_model(model)}
        for name, answers in files.items():
            (FIXTURES / name).write_text(json.dumps(answers, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
