"""Trains one bundled specialist with PEFT: train.py TASK [--model NAME_OR_FOLDER] [--out FOLDER].

Needs `pip install torch transformers peft`. Building and testing sconce never run it.
"""

import argparse
import json
import shutil
import tempfile
import time
import tomllib
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

import int8
import peft
import torch
import transformers
from cases import BASE_MODEL, BUNDLED
from chats import batches
from huggingface_hub import snapshot_download
from packing import Pack, pack
from safetensors.torch import load_file, save_file
from splits import check_splits
from tasks import TASKS
from tokenizers import Tokenizer

MAX_BYTES = 2_000_000
# Rank 4 on these modules of the top 18 layers just fits, and the backward pass stops below them.
RANK = 4
LAYERS = range(14, 32)
MODULES = ["q_proj", "k_proj", "v_proj", "o_proj", "up_proj", "down_proj"]
BATCH = 6
LEARNING_RATE = 1e-3
WARM_UP_STEPS = 10
REPORT_STEPS = 10


def adapted_model(folder: Path, exact: bool) -> Any:
    base: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    config = peft.LoraConfig(
        task_type="CAUSAL_LM", r=RANK, lora_alpha=32, target_modules=MODULES, layers_to_transform=list(LAYERS)
    )
    model = peft.get_peft_model(base, config)
    if not exact:
        for index, layer in enumerate(base.model.layers):
            int8.speed_up(layer, needs_gradient=index in LAYERS)
    return model


def loss_of(model: Any, batch: Pack) -> Any:
    logits = model(
        input_ids=batch.tokens,
        position_ids=batch.positions,
        attention_mask=batch.mask,
        logits_to_keep=batch.sources,
        use_cache=False,
    ).logits[0]
    return torch.nn.functional.cross_entropy(logits, batch.targets)


def save(model: Any, out: Path) -> None:
    """Writes PEFT's two files, in f16 and naming the base by its public name."""
    with tempfile.TemporaryDirectory() as scratch:
        model.save_pretrained(scratch, save_embedding_layers=False)
        config = json.loads((Path(scratch) / "adapter_config.json").read_text())
        config |= {"base_model_name_or_path": BASE_MODEL, "target_modules": MODULES}
        weights = Path(scratch) / "adapter_model.safetensors"
        save_file({name: tensor.half() for name, tensor in load_file(weights).items()}, weights, {"format": "pt"})
        if weights.stat().st_size >= MAX_BYTES:
            raise SystemExit(f"The adapter takes {weights.stat().st_size} bytes; the limit is {MAX_BYTES}.")
        out.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(weights, out / weights.name)
        (out / "adapter_config.json").write_text(json.dumps(config, indent=2) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--model", default=BASE_MODEL, help="the base model's repo id or folder")
    parser.add_argument("--out", type=Path, help="where to write the adapter (default: specialists/TASK)")
    parser.add_argument("--steps", type=int, help=f"batches of {BATCH} cases (default: as bundled)")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--exact", action="store_true", help="keep the frozen layers in f32, which is slower")
    parser.add_argument("--resume", type=Path, help="go on from this adapter, more gently and with other cases")
    options = parser.parse_args()

    check_splits()
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    folder = Path(options.model)
    if not folder.is_dir():
        folder = Path(snapshot_download(options.model, allow_patterns=["*.json", "model.safetensors"]))
    # AutoTokenizer splits spaces before digits differently from tokenizer.json, which sconce follows.
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    system = tomllib.loads((BUNDLED / options.task / "specialist.toml").read_text(encoding="utf-8"))["system"]
    model = adapted_model(folder, options.exact)
    if options.resume:
        peft.set_peft_model_state_dict(model, load_file(options.resume / "adapter_model.safetensors"))
    peak, rng = (LEARNING_RATE * 0.6, Random("resume")) if options.resume else (LEARNING_RATE, Random("train"))
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, betas=(0.9, 0.98), weight_decay=0.0, fused=True)

    steps = options.steps or TASKS[options.task].steps
    losses: list[float] = []
    tokens = 0
    for step, chats in enumerate(islice(batches(options.task, system, BATCH, rng), steps), 1):
        optimizer.param_groups[0]["lr"] = peak * min(step / WARM_UP_STEPS, 1, 1.3 * (1 - step / (steps + 1)))
        batch = pack(chats, tokenizer)
        loss = loss_of(model, batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        tokens += batch.tokens.numel()
        if step % REPORT_STEPS == 0 or step == steps:
            mean = sum(losses) / len(losses)
            print(f"step {step}/{steps}  loss {mean:.3f}  {tokens} tokens  {time.process_time():.0f} s", flush=True)
            losses.clear()
    save(model, options.out or BUNDLED / options.task)


if __name__ == "__main__":
    main()
