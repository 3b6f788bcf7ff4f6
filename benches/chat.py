"""The chat on a pseudo-terminal, for benchmarks that need a user at the keys. Needs Linux."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Chat:
    screen: int
    pid: int

    def send(self, keys: str) -> None:
        os.write(self.screen, keys.encode())

    def pause(self, seconds: float) -> None:
        """Drops what is drawn meanwhile."""
        end = time.perf_counter() + seconds
        while select.select([self.screen], [], [], max(0, end - time.perf_counter()))[0]:
            os.read(self.screen, 1 << 16)

    def enter(self, line: str, seconds: float) -> None:
        """Sends a message or a command, and gives it `seconds`. An Enter right behind text would be part of a paste."""
        self.send(line)
        self.pause(0.1)
        self.send("\r")
        self.pause(seconds)

    def wait_until_loaded(self) -> None:
        self.wait_for("avx|neon|portable")

    def wait_for(self, pattern: str) -> None:
        drawn = b""
        while not re.search(pattern.encode(), drawn):
            if not select.select([self.screen], [], [], 30)[0]:
                raise SystemExit(f"The chat did not show {pattern!r}.")
            drawn += os.read(self.screen, 1 << 16)


def status_mb(pid: int, field: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


@contextmanager
def chat(command: list[str], rows: int = 32, columns: int = 120) -> Iterator[Chat]:
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
    process = subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, start_new_session=True)
    os.close(terminal)
    try:
        yield Chat(screen, process.pid)
    finally:
        process.terminate()
        os.close(screen)
        process.wait()
