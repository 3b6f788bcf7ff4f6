"""Tokens a second on the random model: beside transformers, and against the memory's bandwidth."""

from statistics import median

from versus import PROMPT_TOKENS, Speed

from . import bandwidth
from .answers import EIGHT_BIT_ACTIVATIONS, mean_error, require_ids
from .peer import Peer, Unavailable
from .random_model import LLAMA_3B, spell
from .report import Failure, Report, require
from .rig import Rig
from .sconce import Answer
from .workload import NEW_TOKENS, WARM_UP_TOKENS, Workload

PAIRS = 5
LEAST_RATIO, LEAST_SHARE = 2, 0.5
RATIO_TARGET = f"decode at least {LEAST_RATIO}x transformers"
SHARE_TARGET = f"decode at least {LEAST_SHARE:.0%} of the bandwidth limit"
# What each `--quantize` gives, and the bytes in a weight of that.
FORMATS = {"none": ("BF16", 2), "q8": ("Q8_0", 34 / 32), "q4": ("Q4_0", 18 / 32)}
CONTEXT = 1024
# Enough to go on into a second page of the cache, and few enough for a processor.
COMPARED_TOKENS = 32


def loading(rig: Rig, quantize: str) -> list[object]:
    return ["-m", rig.random_model, "--quantize", quantize, "--context", CONTEXT]


def measure(rig: Rig, quantize: str, works: list[Workload]) -> tuple[list[Speed], Answer]:
    """In an engine of its own. Also returns the last answer."""
    speeds = []
    with rig.sconce.engine(*loading(rig, quantize)) as engine:
        engine.ask(spell(works[0].warm_up), WARM_UP_TOKENS)
        for work in works:
            read, answer = engine.ask(spell(work.long), 1).done, engine.ask(spell(work.short), NEW_TOKENS)
            done = answer.done
            found = (done["format"], read["prompt_tokens"] - read["cached_tokens"], done["completion_tokens"])
            wanted = (FORMATS[quantize][0], PROMPT_TOKENS, NEW_TOKENS)
            require(found == wanted, f"the format, the tokens read and those written are {found}, not {wanted}")
            require(not done["drafted"], "tokens were drafted, so a step is not one read of the weights")
            speeds.append(Speed(read["prefill_tok_s"], done["decode_tok_s"]))
    return speeds, answer


def spread(values: list[float], unit: str, digits: int = 1) -> str:
    return f"{median(values):.{digits}f}{unit} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def tell(report: Report, name: str, speeds: list[Speed]) -> None:
    decode, prefill = [speed.decode for speed in speeds], [speed.prefill for speed in speeds]
    found = f"decode {spread(decode, ' tok/s')}, prefill of {PROMPT_TOKENS} {spread(prefill, ' tok/s', 0)}"
    report.add(name, "measured", found, decode_tok_s=decode, prefill_tok_s=prefill)


def target(rig: Rig, report: Report, name: str, is_met: bool, found: str, **figures: object) -> None:
    if rig.shape == LLAMA_3B and rig.sconce.device != "candle-cpu":
        report.judge(name, is_met, found, **figures)
    else:
        report.add(name, "skipped", f"{found}; judged only on the 3b shape on a GPU", **figures)


def find_limit(rig: Rig, report: Report) -> float | None:
    name, limit, source = "bandwidth limit", rig.bandwidth_gb_s, "as given"
    if limit is None:
        try:
            require(rig.card.uuid, "NVML does not know this device")
            bits, mhz = bandwidth.memory_bus(str(rig.card.uuid))
        except Failure as failure:
            report.add(name, "skipped", f"{failure}; give it with --bandwidth")
            return None
        limit, source = bandwidth.limit_gb_s(bits, mhz), f"from {bits} bits at {mhz} MHz"
    report.add(name, "measured", f"{limit:.0f} GB/s, {source}", limit_gb_s=limit)
    return limit


def tell_traffic(rig: Rig, report: Report, quantize: str, speeds: list[Speed], limit: float | None) -> None:
    """A token reads every weight once, the table as the head. The KV cache's thousandth more is left out."""
    name, weight_bytes = FORMATS[quantize]
    token_bytes, tok_s = round(rig.shape.parameters() * weight_bytes), median(speed.decode for speed in speeds)
    gb_s = token_bytes * tok_s / 1e9
    share = gb_s / limit if limit else None
    found = f"{token_bytes / 1e6:.0f} MB a token x {tok_s:.1f} tok/s = {gb_s:.1f} GB/s"
    found += ", of an unknown limit" if share is None else f", {share:.1%} of the limit"
    figures = {"token_bytes": token_bytes, "read_gb_s": gb_s, "share": share}
    if quantize != "none":
        report.add(f"what decoding reads in {name}", "measured", found, **figures)
    elif share is None:
        report.add(SHARE_TARGET, "skipped", found, **figures)
    else:
        found += ", so the limit or the speed is wrong" if share > 1 else ""
        target(rig, report, SHARE_TARGET, LEAST_SHARE <= share <= 1, found, **figures)


def compare_with_cpu(rig: Rig, report: Report, quantize: str, prompt: list[int], answer: Answer) -> None:
    """The fixtures are too narrow to reach all that a kernel does at this size, and a wrong answer's speed is void."""
    ids, allowed = prompt + answer.ids[:COMPARED_TOKENS], EIGHT_BIT_ACTIVATIONS.mean_error
    with report.guard(name := f"the timed answer in {FORMATS[quantize][0]} agrees with the CPU back end"):
        score = rig.sconce.on_cpu().score(spell(ids), *loading(rig, quantize))
        require_ids("the tokenizer", score["tokens"], ids)
        error = mean_error(answer.logprobs[:COMPARED_TOKENS], score["logprobs"][len(prompt) - 1 :])
        found = f"mean error {error:.4f} of {allowed} allowed, over {COMPARED_TOKENS} tokens"
        report.judge(name, error <= allowed, found, mean_error=error)


def find_peer(rig: Rig, report: Report) -> Peer | None:
    with report.guard(RATIO_TARGET):
        try:
            return Peer(rig.sconce.device)
        except Unavailable as why:
            report.add(RATIO_TARGET, "skipped", str(why))
    return None


def unquantised(rig: Rig, report: Report, works: list[Workload], limit: float | None) -> None:
    """The order flips from pair to pair, and the ratio is the median of the pairs' own."""
    peer = find_peer(rig, report)
    ours: list[Speed] = []
    theirs: list[Speed] = []
    for pair, work in enumerate(works):
        for is_ours in (False, True) if pair % 2 else (True, False):
            if is_ours:
                speeds, answer = measure(rig, "none", [work])
                ours += speeds
            elif peer and len(theirs) == pair:
                with report.guard(RATIO_TARGET):
                    theirs.append(peer.measure(rig.random_model, work))
    tell(report, "sconce in BF16", ours)
    if peer and len(theirs) == len(ours):
        tell(report, peer.versions, theirs)
        decode = [a.decode / b.decode for a, b in zip(ours, theirs, strict=True)]
        prefill = [a.prefill / b.prefill for a, b in zip(ours, theirs, strict=True)]
        report.add("prefill beside transformers", "measured", spread(prefill, "x", 2), ratios=prefill)
        target(rig, report, RATIO_TARGET, median(decode) >= LEAST_RATIO, spread(decode, "x", 2), ratios=decode)
    tell_traffic(rig, report, "none", ours, limit)
    compare_with_cpu(rig, report, "none", works[-1].short, answer)


def check(rig: Rig, report: Report) -> None:
    works, limit = [Workload.of_round(number, rig.shape.vocab) for number in range(PAIRS)], find_limit(rig, report)
    with report.guard("sconce in BF16"):
        unquantised(rig, report, works, limit)
    for quantize in ("q8", "q4"):
        with report.guard(name := f"sconce in {FORMATS[quantize][0]}"):
            speeds, answer = measure(rig, quantize, works)
            tell(report, name, speeds)
            tell_traffic(rig, report, quantize, speeds, limit)
            compare_with_cpu(rig, report, quantize, works[-1].short, answer)
