"""Runs a command that a model wrote: unprivileged, offline, and able to write to one folder alone."""

import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

NOBODY = 65534
SECONDS = 5
MAX_OUTPUT = 1 << 20
LIMITS = ["--fsize=16777216", "--as=1073741824", "--nproc=64"]
SYSTEM = ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives"]


def confined(command: str, folder: Path) -> tuple[int, str]:
    as_root = os.geteuid() == 0
    if as_root:
        for path in [folder, *folder.rglob("*")]:
            os.lchown(path, NOBODY, NOBODY)
    arguments = [
        "bwrap",
        "--unshare-all",
        "--die-with-parent",
        "--new-session",
        "--dev",
        "/dev",
        "--remount-ro",
        "/dev",
    ]
    arguments += [part for path in SYSTEM for part in ("--ro-bind-try", path, path)]
    arguments += ["--bind", str(folder), "/folder", "--chdir", "/folder", "--remount-ro", "/"]
    with tempfile.TemporaryFile() as output:
        try:
            status = subprocess.run(
                [*arguments, "prlimit", *LIMITS, "bash", "-c", command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.DEVNULL,
                env={"PATH": "/usr/bin:/bin", "HOME": "/folder", "LC_ALL": "C"},
                user=NOBODY if as_root else None,
                group=NOBODY if as_root else None,
                extra_groups=[] if as_root else None,
                timeout=SECONDS,
            ).returncode
        except subprocess.TimeoutExpired:
            return 1, "timed out"
        output.seek(0)
        return status, output.read(MAX_OUTPUT).decode(errors="replace")


@cache
def require_confinement() -> None:
    with tempfile.TemporaryDirectory() as folder:
        if not shutil.which("bwrap", path="/usr/bin:/bin") or confined("true", Path(folder))[0] != 0:
            raise SystemExit("Scoring shell commands needs a working bubblewrap (bwrap). They never run unconfined.")


def run(command: str, folder: Path) -> tuple[int, str]:
    """The command's exit status and standard output."""
    require_confinement()
    return confined(command.replace("\0", ""), folder)
