"""transformers' `generate` in bf16, as it comes. torch and transformers are imported only here, and only when used."""

import gc
import time
from pathlib import Path
from typing import Any

from versus import Speed

from .report import require
from .workload import NEW_TOKENS, WARM_UP_TOKENS, Workload


class Unavailable(Exception):
    """This Python cannot run transformers on the device."""


class Peer:
    def __init__(self, device: str) -> None:
        try:
            import torch
            import transformers
        except (ImportError, OSError) as error:
            raise Unavailable(f"torch and transformers cannot be imported: {error}") from None
        self._torch: Any = torch
        self._transformers: Any = transformers
        # Both number the cards as CUDA does.
        self._device = torch.device({"metal": "mps", "candle-cpu": "cpu"}.get(device, device))
        self._backend = getattr(torch, self._device.type)
        self.versions = f"transformers {transformers.__version__}, torch {torch.__version__}"
        if not (self._torch.backends.mps if device == "metal" else self._backend).is_available():
            raise Unavailable(f"torch {torch.__version__} cannot use {device}")
        if self._device.type == "cuda":
            torch.cuda.set_device(self._device)
        self._transformers.logging.set_verbosity_error()
        self._transformers.logging.disable_progress_bar()

    def measure(self, folder: Path, work: Workload) -> Speed:
        """Gives the VRAM back afterwards, so a card need only hold one side at a time."""
        try:
            return self._measure(folder, work)
        finally:
            gc.collect()
            if self._device.type != "cpu":
                self._backend.empty_cache()

    def _measure(self, folder: Path, work: Workload) -> Speed:
        version = tuple(int(number) for number in self._transformers.__version__.split(".")[:2])
        dtype = {"dtype" if version >= (4, 56) else "torch_dtype": self._torch.bfloat16}
        model = self._transformers.AutoModelForCausalLM.from_pretrained(str(folder), **dtype).to(self._device).eval()
        require(model.dtype == self._torch.bfloat16, f"transformers loaded the model as {model.dtype}")
        self._generate(model, work.warm_up, WARM_UP_TOKENS)
        # The whole answer once untimed, since some attention kernels make a plan for each new length.
        self._generate(model, work.short, NEW_TOKENS)
        prefill_s, _ = self._generate(model, work.long, 1)
        _, decode_s = self._generate(model, work.short, NEW_TOKENS)
        return Speed(len(work.long) / prefill_s, (NEW_TOKENS - 1) / decode_s)

    def _generate(self, model: Any, prompt: list[int], new_tokens: int) -> tuple[float, float]:
        """The seconds until the first token's logits, and from those to the last token's."""
        ids, times = self._torch.tensor([prompt], device=self._device), []

        def note_time(so_far: Any, logits: Any) -> Any:
            if so_far.shape[1] - len(prompt) in (0, new_tokens - 1):
                times.append(self._now())
            return logits

        options = {
            "attention_mask": self._torch.ones_like(ids),
            "logits_processor": self._transformers.LogitsProcessorList([note_time]),
        }
        started = self._now()
        with self._torch.inference_mode():
            written = model.generate(ids, max_new_tokens=new_tokens, do_sample=False, **options).shape[1] - len(prompt)
        require(written == new_tokens, f"transformers wrote {written} tokens, not {new_tokens}")
        return times[0] - started, times[-1] - times[0]

    def _now(self) -> float:
        self._backend.synchronize()
        return time.perf_counter()
