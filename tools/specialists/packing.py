"""Packs a batch of chats into one sequence, with no padding and with shared beginnings computed once."""

from dataclasses import dataclass

import torch
from cases import Chat
from tokenizers import Tokenizer


@dataclass
class Pack:
    tokens: torch.Tensor
    positions: torch.Tensor
    mask: torch.Tensor
    sources: torch.Tensor
    """The places whose next token is learnt."""
    targets: torch.Tensor


def encode(chat: Chat, tokenizer: Tokenizer) -> list[tuple[int, bool]]:
    """The chat in SmolLM2's template, as tokens and whether each is learnt."""
    pieces: list[tuple[str, bool]] = []
    text = f"<|im_start|>system\n{chat.system}<|im_end|>\n"
    for turn in chat.turns:
        text += f"<|im_start|>user\n{turn.request}<|im_end|>\n<|im_start|>assistant\n"
        pieces += [(text, False), (f"{turn.answer}<|im_end|>", turn.learnt)]
        text = "\n"
    return [(token, learnt) for piece, learnt in pieces for token in tokenizer.encode(piece).ids]


def pack(chats: list[Chat], tokenizer: Tokenizer) -> Pack:
    """Lays the chats out as a trie, in which each token attends to its ancestors alone."""
    nodes: dict[tuple[int, int], int] = {}
    lessons: list[tuple[int, int]] = []
    for chat in chats:
        parent = -1
        for token, learnt in encode(chat, tokenizer):
            if learnt:
                lessons.append((parent, token))
            parent = nodes.setdefault((parent, token), len(nodes))
    visible = torch.eye(len(nodes), dtype=torch.bool)
    for (parent, _), node in nodes.items():
        if parent >= 0:
            visible[node] |= visible[parent]
    sources, targets = torch.tensor(lessons).T
    return Pack(
        tokens=torch.tensor([[token for _, token in nodes]]),
        positions=visible.sum(1)[None] - 1,
        mask=torch.where(visible, 0.0, -torch.inf)[None, None],
        sources=sources,
        targets=targets,
    )
