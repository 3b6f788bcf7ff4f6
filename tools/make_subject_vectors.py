"""Writes subjects/vectors.bin, in the layout that src/engine/route/subjects.rs gives. Run it when a subject changes.

Needs `pip install torch sentence-transformers`. Building and testing sconce never run it.
"""

import tomllib
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

FOLDER = Path(__file__).resolve().parent.parent / "subjects"
PROBE = "Which encoder reads this sentence?"
MOST_TOKENS = 64


def main() -> None:
    encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    encoder.max_seq_length = MOST_TOKENS
    fields = [tomllib.loads(file.read_text(encoding="utf-8")) for file in sorted(FOLDER.glob("*.toml"))]
    groups = [[PROBE], *(field["cards"] for field in fields)]
    for subject in (subject for field in fields for subject in field["subjects"]):
        groups += [subject["cards"], subject["cards"] + subject["messages"]]
    texts = sorted({text for group in groups for text in group})
    vectors = dict(zip(texts, encoder.encode(texts, normalize_embeddings=True), strict=True))
    means = np.stack([np.mean([vectors[text] for text in group], axis=0) for group in groups])
    (FOLDER / "vectors.bin").write_bytes(means.astype("<f2").tobytes())


if __name__ == "__main__":
    main()
