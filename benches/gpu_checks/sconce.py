"""Runs the binary, and makes sure that each answer came from the device that was asked for."""

import json
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import IO, Any

from .report import Failure, require


@dataclass(frozen=True)
class Answer:
    ids: list[int]
    logprobs: list[float]
    done: dict[str, Any]


@dataclass(frozen=True)
class Sconce:
    binary: str
    device: str
    timeout_s: float
    # `None` is all of them.
    gpu_layers: int | None = None

    def placements(self) -> list["Sconce"]:
        return [self, replace(self, gpu_layers=1)]

    def on_cpu(self) -> "Sconce":
        return replace(self, device="cpu", gpu_layers=None)

    def label(self, check: str) -> str:
        return check if self.gpu_layers is None else f"{check}, split"

    def command(self, *arguments: object) -> list[str]:
        split = [] if self.gpu_layers is None else ["--gpu-layers", self.gpu_layers]
        return [str(word) for word in (self.binary, *arguments, "--device", self.device, *split)]

    def json(self, *arguments: object, stdin: str = "") -> Any:
        """The last line of a subcommand's output."""
        try:
            ended = subprocess.run(
                self.command(*arguments, "--json"), input=stdin.encode(), capture_output=True, timeout=self.timeout_s
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"`sconce {arguments[0]}` took over {self.timeout_s:g} s") from None
        require(ended.returncode == 0, last_words(ended.returncode, ended.stderr + ended.stdout))
        return json.loads(ended.stdout.splitlines()[-1])

    def score(self, text: str, *options: object) -> Any:
        score = self.json("score", *options, stdin=text)
        if self.device != "cpu":
            self.confirm(score, [])
        return score

    def confirm(self, done: dict[str, Any], notices: list[str]) -> None:
        """A fall back to the CPU gives right answers too."""
        device, found, layers = done["device"].split()[0], done["gpu_layers"], done["layers"]
        wanted = min(self.gpu_layers or layers, layers)
        require(
            self.device in (device, device.partition(":")[0]) and found == wanted > 0,
            f"ran on {done['device']} with {found} of {layers} layers there, not on {self.device} with {wanted}. "
            + " ".join(notices),
        )

    @contextmanager
    def engine(self, *options: object) -> Iterator["Engine"]:
        """Answers raw prompts, greedily unless a request says otherwise."""
        command = self.command("run", "--batch", "-", "--raw", "--temperature", 0, "--speculate", "off", *options)
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
            engine = Engine(self, process, log)
            try:
                yield engine
                engine.close()
            finally:
                process.kill()
                process.wait()


class Engine:
    """A waiting `sconce run --batch -`."""

    def __init__(self, sconce: Sconce, process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
        self._sconce, self._process, self._log = sconce, process, log

    def ask(self, prompt: str, max_tokens: int, **fields: object) -> Answer:
        assert self._process.stdin and self._process.stdout
        request = json.dumps({"prompt": prompt, "max_tokens": max_tokens, **fields})
        tokens, notices = [], []
        with self._watched():
            # If it has died, its last words say more than the broken pipe does.
            with suppress(OSError):
                self._process.stdin.write(request.encode() + b"\n")
                self._process.stdin.flush()
            for event in map(json.loads, self._process.stdout):
                if event["event"] == "token":
                    tokens.append(event)
                elif event["event"] == "notice":
                    notices.append(event["text"])
                elif event["event"] == "error":
                    raise Failure(event["text"])
                elif event["event"] == "done":
                    self._sconce.confirm(event, notices)
                    return Answer([token["id"] for token in tokens], [token["logprob"] for token in tokens], event)
            raise self._death()

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def close(self) -> None:
        """A crash while the device is let go of is a failure too."""
        with self._watched():
            self._process.communicate()
            if self._process.returncode != 0:
                raise self._death()

    @contextmanager
    def _watched(self) -> Iterator[None]:
        timeout_s, started = self._sconce.timeout_s, time.monotonic()
        watchdog = threading.Timer(timeout_s, self._process.kill)
        watchdog.start()
        try:
            yield
        except Failure:
            require(time.monotonic() - started < timeout_s, f"sconce did not reply within {timeout_s:g} s")
            raise
        finally:
            watchdog.cancel()

    def _death(self) -> Failure:
        status = self._process.wait()
        self._log.seek(0)
        return Failure(last_words(status, self._log.read()))


def last_words(status: int, output: bytes) -> str:
    return f"sconce ended with status {status}: {output.decode(errors='replace').strip()[-600:]}"
