"""The difference between two models' weights, in a few megabytes.

A matrix ``W`` becomes ``W * gain + up @ down``, stored under its name with ``:gain``, ``:up`` and
``:down``. Any other tensor gets a plain addend, stored under its name with ``:add``.
"""

import hashlib
from collections.abc import Mapping

import torch
from torch import Tensor

MOST_BYTES = 27_000_000

# Directions this much weaker than a matrix's strongest are rounding noise.
_NEGLIGIBLE = 1e-3
_MOST_RANK = 128


def digest(weights: Mapping[str, Tensor]) -> str:
    """Tells models apart by a sample of each tensor, whatever their files are called."""
    summary = hashlib.sha256()
    for name in sorted(weights):
        sample = weights[name].flatten()[:256].float()
        summary.update(f"{name}{tuple(weights[name].shape)}".encode() + sample.numpy().tobytes())
    return summary.hexdigest()[:16]


def apply(weights: Mapping[str, Tensor], changes: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """All the weights, those with changes in float32."""
    changed = dict(weights)
    for name in {key.rpartition(":")[0] for key in changes}:
        parts = {
            part: changes[key].float()
            for part in ("gain", "up", "down", "add")
            if (key := f"{name}:{part}") in changes
        }
        weight = weights[name].float()
        if "gain" in parts:
            weight = weight * parts["gain"]
        if "up" in parts:
            weight = torch.addmm(weight, parts["up"], parts["down"])
        changed[name] = weight + parts["add"] if "add" in parts else weight
    return changed


def between(base: Mapping[str, Tensor], tuned: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Changes of at most ``MOST_BYTES`` that turn the base weights into the tuned ones.

    LoRA and LHUC come out as they were trained, to 16 bits. Of anything larger, each matrix keeps
    its strongest directions.

    Args:
        base: Every weight.
        tuned: Those that may differ.
    """
    names = [name for name, weight in tuned.items() if not weight.equal(base[name].float())]
    matrices = [name for name in names if tuned[name].ndim == 2]
    changes = {f"{name}:add": tuned[name] - base[name] for name in names if name not in matrices}
    room = MOST_BYTES - sum(change.nbytes for change in changes.values())
    bytes_a_rank = 2 * sum(sum(tuned[name].shape) for name in matrices)
    rank = min(_MOST_RANK, room // max(1, bytes_a_rank))
    for name in matrices:
        parts = _factors(base[name].float(), tuned[name], rank)
        changes |= {f"{name}:{part}": tensor.contiguous() for part, tensor in parts.items()}
    return changes


def _factors(base: Tensor, tuned: Tensor, rank: int) -> dict[str, Tensor]:
    difference = tuned - base
    growth = (difference * base).sum(0) / base.square().sum(0).clamp_min(1e-20)
    if (difference - base * growth).norm() <= _NEGLIGIBLE * difference.norm():
        return {"gain": 1 + growth}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        left, strengths, right = torch.svd_lowrank(difference, min(2 * rank, *base.shape), niter=1)
    kept = slice(min(rank, int((strengths > _NEGLIGIBLE * strengths[0]).sum())))
    scale = strengths[kept].sqrt()
    return {"up": (left[:, kept] * scale).half(), "down": (right[:, kept] * scale).T.half()}
