"""One matrix's merged update, from the experts' task vectors. None of those may be zero."""

from collections.abc import Sequence

import torch

from groundmill.settings.training import MergeSettings


def tsvm(task_vectors: Sequence[torch.Tensor], settings: MergeSettings) -> torch.Tensor:
    """Each expert keeps an equal share of the rank, and the shares are made orthogonal to each other."""
    if not (rank := min(task_vectors[0].shape) // len(task_vectors)):  # the update would be erased
        return torch.stack(list(task_vectors)).mean(0)
    lefts, strengths, rights = [], [], []
    for vector in task_vectors:
        left, strength, right = torch.linalg.svd(vector, full_matrices=False)
        lefts.append(left[:, :rank].clone())
        strengths.append(strength[:rank])
        rights.append(right[:rank].clone())
    left, right = _nearest_orthonormal(torch.cat(lefts, dim=1)), _nearest_orthonormal(torch.cat(rights))
    return (left * (settings.tsvm_scale * torch.cat(strengths))) @ right


def _nearest_orthonormal(matrix: torch.Tensor) -> torch.Tensor:
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    return left @ right


def wudi(task_vectors: Sequence[torch.Tensor], settings: MergeSettings) -> torch.Tensor:
    """Adam on the sum over experts of |(X - T) T'|^2 / |T|^2.

    Its gradient is X A - B for two fixed matrices, so a step is one product however many experts there are.
    """
    merged = sum(task_vectors[1:], task_vectors[0].clone())
    if settings.wudi_start == "mean":
        merged /= len(task_vectors)
    # Adam follows the move away from the start, which spares a difference between two large products at each step.
    curvature, first_gradient = merged.new_zeros([merged.shape[1]] * 2), torch.zeros_like(merged)
    for vector in task_vectors:
        unit = vector / vector.abs().max()  # first, or the squares of a faint update would underflow
        unit /= unit.norm()
        curvature.addmm_(unit.T, unit, alpha=2)
        first_gradient.add_(torch.linalg.multi_dot([merged - vector, unit.T, unit]), alpha=2)
    move = torch.zeros_like(merged)
    move.grad = torch.empty_like(move)
    optimiser = torch.optim.Adam([move], lr=settings.wudi_learning_rate, fused=True)
    for _ in range(settings.wudi_steps):
        torch.addmm(first_gradient, move, curvature, out=move.grad)
        optimiser.step()
    return merged + move
