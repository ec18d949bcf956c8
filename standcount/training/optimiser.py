"""Muon for the dense convolutions, where it converges faster, and AdamW for other parameters."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from standcount.training.network import Network

_WEIGHT_DECAY = 0.05


class _Muon(torch.optim.Muon):
    """Muon in float32, batched by shape.

    torch's own step uses bfloat16, which a CPU without it emulates at twice the cost of the
    network's forward and backward pass.
    """

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        by_shape: dict[torch.Size, list[Any]] = {}
        for matrix in group["params"]:
            if matrix.grad is not None:
                self.state[matrix].setdefault("momentum_buffer", matrix.grad * 0)
                by_shape.setdefault(matrix.shape, []).append(matrix)
        for shape, matrices in by_shape.items():
            lookahead = []
            for matrix in matrices:
                momentum = self.state[matrix]["momentum_buffer"]
                momentum.lerp_(matrix.grad, 1 - group["momentum"])
                lookahead.append(matrix.grad.lerp(momentum, group["momentum"]))
            updates = _orthogonalise(torch.stack(lookahead), *group["ns_coefficients"])
            rate = group["lr"] * 0.2 * max(shape) ** 0.5  # gives updates AdamW's RMS
            for matrix, update in zip(matrices, updates):
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=rate)


def _orthogonalise(matrices: Tensor, linear: float, cubic: float, quintic: float) -> Tensor:
    """Move the singular values of each matrix towards 1 by five Newton-Schulz iterations."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT, linear, cubic, quintic).mT
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices


class Optimiser:
    def __init__(self, network: Network) -> None:
        """The network must already be on its device, with channels last."""
        outputs = (network.head.heat, network.head.box)
        self._kernels = [
            layer.weight
            for layer in network.modules()
            if isinstance(layer, nn.Conv2d) and layer.groups == 1 and layer not in outputs
        ]
        # Muon accepts only matrices, so pass it 2-D views of the kernels.
        self._matrices = [nn.Parameter(_to_nhwc(k.data).view(len(k), -1)) for k in self._kernels]
        kernel_ids = set(map(id, self._kernels))
        others = [tensor for tensor in network.parameters() if id(tensor) not in kernel_ids]
        self._network = network
        self._optimisers = [
            _Muon(self._matrices, weight_decay=_WEIGHT_DECAY),
            torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0, fused=True),
        ]

    def step(self, learning_rate: float) -> None:
        for kernel, matrix in zip(self._kernels, self._matrices):
            if kernel.grad is not None:
                matrix.grad = _to_nhwc(kernel.grad).reshape(len(kernel), -1)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate
            optimiser.step()
        self._network.zero_grad()

    def get_state(self) -> list[dict[str, Any]]:
        return [optimiser.state_dict() for optimiser in self._optimisers]

    def load_state(self, states: list[dict[str, Any]]) -> None:
        for optimiser, state in zip(self._optimisers, states):
            optimiser.load_state_dict(state)


def _to_nhwc(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1)
