"""Trains a specialist with PEFT, from lines of {"prompt": ..., "answer": ...}, and saves it where sconce can use it.

    python3 tools/train_specialist.py HuggingFaceTB/SmolLM2-360M-Instruct examples.jsonl FOLDER

Needs `pip install torch transformers peft`. It uses a GPU if there is one.
"""

import argparse
import json
import random
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

# What the loss leaves out.
IGNORED = -100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("examples", type=Path)
    parser.add_argument("folder")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rank", type=int, default=8)
    parser.add_argument("--rate", type=float, default=5e-4)
    args = parser.parse_args()
    torch.manual_seed(0)
    device, tokenizer = "cuda" if torch.cuda.is_available() else "cpu", AutoTokenizer.from_pretrained(args.model)
    config = LoraConfig(r=args.rank, lora_alpha=2 * args.rank, target_modules="all-linear", task_type="CAUSAL_LM")
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32), config).to(device)
    optimiser = torch.optim.AdamW([one for one in model.parameters() if one.requires_grad], lr=args.rate)
    examples = [json.loads(line) for line in args.examples.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    for epoch in range(args.epochs):
        random.Random(epoch).shuffle(examples)
        total = 0.0
        for example in examples:
            chat = [{"role": "user", "content": example["prompt"]}, {"role": "assistant", "content": example["answer"]}]
            asked = tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True, return_dict=True)["input_ids"]
            tokens = torch.tensor([tokenizer.apply_chat_template(chat, return_dict=True)["input_ids"]], device=device)
            labels = tokens.clone()
            labels[:, : len(asked)] = IGNORED
            loss = model(input_ids=tokens, labels=labels).loss
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
            total += loss.item()
        print(f"epoch {epoch + 1}: mean loss {total / len(examples):.3f}", flush=True)
    model.save_pretrained(args.folder)


if __name__ == "__main__":
    main()
