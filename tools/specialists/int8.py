"""8-bit stand-ins for the frozen linear layers, which about double the speed of their products on a CPU."""

from typing import Any

import torch

BLOCK = 64
ZERO = 128
INPUT_STEPS = 127
# AVX2 adds pairs of byte products in 16 bits, which full-range weights would saturate.
WEIGHT_STEPS = 80


def hadamard() -> torch.Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < BLOCK:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5, matrix)
    return matrix


ROTATION = hadamard()


def to_steps(rows: torch.Tensor, limit: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Rows scaled to ±limit, and their scales.

    A few huge channels would leave no precision for the rest, so both factors of a product are first rotated
    alike, which spreads those channels out and leaves the product as it was.
    """
    rotated = (rows.reshape(-1, BLOCK) @ ROTATION).view(-1, rows.shape[-1])
    scales = torch.maximum(rotated.amax(1, keepdim=True), -rotated.amin(1, keepdim=True)).clamp_min(1e-20) / limit
    return rotated.mul_(1 / scales), scales


class Matrix:
    def __init__(self, weight: torch.Tensor) -> None:
        steps, scales = to_steps(weight, WEIGHT_STEPS)
        self.exact = weight
        self.packed = torch.ops.onednn.qlinear_prepack(steps.round().to(torch.int8), None)
        self.scales = scales.flatten()
        self.zeros = torch.zeros(len(weight), dtype=torch.long)

    def times(self, rows: torch.Tensor) -> torch.Tensor:
        steps, scales = to_steps(rows, INPUT_STEPS)
        # The cast truncates, so the half makes it round.
        unsigned = steps.add_(ZERO + 0.5).to(torch.int16).to(torch.uint8)
        product: torch.Tensor = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, ZERO, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return product.mul_(scales)


class Product(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(context: Any, rows: torch.Tensor, weight: Matrix, transposed: Matrix | None) -> torch.Tensor:
        context.transposed = transposed
        product = weight.times(rows).view(*rows.shape[:-1], -1)
        # Every token attends to the first, whose values are too uneven for 8 bits even when rotated.
        product[0, 0] = weight.exact @ rows[0, 0]
        return product

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return context.transposed.times(gradient).view(*gradient.shape[:-1], -1), None, None


def speed_up(layer: Any, needs_gradient: bool) -> None:
    """Replaces the arithmetic of each frozen, bias-free linear module of a decoder layer."""
    product: Any = Product
    for module in layer.modules():
        if isinstance(module, torch.nn.Linear) and not module.weight.requires_grad:
            pair = Matrix(module.weight), Matrix(module.weight.T) if needs_gradient else None
            vars(module)["forward"] = lambda rows, pair=pair: product.apply(rows, *pair)
