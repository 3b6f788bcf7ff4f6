"""Starts a real Ollama on 127.0.0.1 with one GGUF file, and holds its answers against the local engine's.

python3 tools/check_ollama.py target/release/sconce PATH/TO/ollama SmolLM2-135M-Instruct-Q8_0.gguf
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

TEMPLATE = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
QUESTION = ["--system", "Be brief.", "--temperature", "0", "What is the capital of France?"]


def check(sconce: str, model: str, address: str, env: dict[str, str]) -> None:
    def last(*args: str) -> dict[str, Any]:
        run = subprocess.run([sconce, *args, "--json"], env=env, input="", capture_output=True, text=True)
        return dict(json.loads(run.stdout.splitlines()[-1]))

    def holds(what: str, found: object, wanted: object) -> None:
        if found != wanted:
            sys.exit(f"{what}: {found!r}, and not {wanted!r}")
        print(f"{what}: {found}")

    server = ["--server", address]
    listed = [(one["name"], one["source"]) for one in last("list", *server)["models"]]
    holds("listed", listed, [("small:latest", "Ollama")])
    local, remote = last("run", "-m", model, *QUESTION), last("run", *server, *QUESTION)
    for field in ["text", "stop", "prompt_tokens", "format"]:
        holds(f"{field}, as locally", remote.get(field), local[field])
    short = last("run", *server, "--max-tokens", "3", *QUESTION)
    holds("with --max-tokens 3", (short["stop"], short["completion_tokens"]), ("length", 3))
    photo = str(Path(__file__).resolve().parent.parent / "tests" / "fixtures" / "vision" / "photo.png")
    holds("a picture is refused", "cannot see" in last("run", *server, "--image", photo, "What?")["text"], True)

    command = [sconce, "run", "--json", *server, "Write a very long story."]
    with subprocess.Popen(
        command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as story:
        assert story.stdout
        story.stdout.readline()
        story.send_signal(signal.SIGINT)
        holds("after Ctrl+C", json.loads(story.stdout.readlines()[-1])["stop"], "cancelled")


def main() -> None:
    sconce, ollama, model = (str(Path(name).resolve()) for name in sys.argv[1:4])
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {
            "HOME": home,
            "SCONCE_HOME": home,
            "OLLAMA_HOST": address,
            "OLLAMA_MODELS": f"{home}/store",
            "OLLAMA_NO_CLOUD": "1",
        }
        recipe = Path(home) / "Modelfile"
        # Ollama's own default is a penalty of 1.1, even at a temperature of 0.
        recipe.write_text(f'FROM {model}\nTEMPLATE """{TEMPLATE}"""\nPARAMETER repeat_penalty 1\n')
        with subprocess.Popen(
            [ollama, "serve"], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as server:
            try:
                while (
                    subprocess.run([ollama, "list"], env=env, capture_output=True).returncode and server.poll() is None
                ):
                    time.sleep(0.2)
                subprocess.run([ollama, "create", "small", "-f", recipe], env=env, capture_output=True, check=True)
                check(sconce, model, address, env)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
