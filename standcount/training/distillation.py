"""Knowledge distillation: training on the labels and on a teacher's softened outputs."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Any, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from standcount.edge.errors import StandcountError
from standcount.edge.model import BOX_STRIDE, HEAT_STRIDE, is_weed
from standcount.training.batches import Batch
from standcount.training.checkpoint import Checkpoint, load_checkpoint
from standcount.training.loop import create_autocast, select_device
from standcount.training.loss import compute_task_losses
from standcount.training.run import start_run
from standcount.training.settings import TrainSettings

_MIN_PROBABILITY = 0.2  # a teacher's boxes and classes are untrained on background


def distill_model(
    data_path: Path,
    out: Path,
    teacher_path: str | Path,
    training: TrainSettings,
    temperature: float = 2.0,
    alpha: float = 0.5,
) -> dict[str, Any]:
    """Train as `train` does, on `alpha` times the soft loss plus `1 - alpha` times the hard."""
    teacher = load_checkpoint(teacher_path)
    with closing(start_run(Path(data_path), Path(out), training)) as run:
        info = run.checkpoint.info
        objective = Distillation(teacher, info.classes, temperature, alpha, training.loss)
        record = {"teacher": teacher.preset, "temperature": temperature, "alpha": alpha}
        info.provenance["distillation"] = record
        run.fit_model(objective)
        return {**run.finish_run(), "distillation": record}


class Distillation:
    """The distillation objective for `standcount.training.loop.fit_network`."""

    def __init__(
        self,
        teacher: Checkpoint,
        classes: Sequence[str],
        temperature: float,
        alpha: float,
        loss: str = "quality",
    ) -> None:
        self._class_groups = match_teacher_classes(classes, teacher.info.classes)
        network = teacher.network.to(select_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._teacher = network.eval()
        self._temperature, self._alpha, self._loss = temperature, alpha, loss

    def __call__(self, heat: Tensor, box: Tensor, batch: Batch) -> Tensor:
        with torch.no_grad(), create_autocast(heat.device):
            teacher_heat, teacher_box = self._teacher(batch.images)
        targets = map_teacher_outputs(teacher_heat.float(), teacher_box.float(), self._class_groups)
        soft = compute_soft_loss((heat.float(), box.float()), targets, self._temperature)
        hard = compute_task_losses(heat, box, batch, self._loss).sum()
        return self._alpha * soft + (1 - self._alpha) * hard


def map_teacher_outputs(
    heat: Tensor, box: Tensor, class_groups: Sequence[Sequence[int]]
) -> tuple[Tensor, Tensor]:
    """Map teacher outputs to the student's classes; suppress classes absent from `class_groups`."""
    log_probs = box[:, 4:].log_softmax(1)
    classes = torch.stack([log_probs[:, list(group)].logsumexp(1) for group in class_groups], 1)
    if sum(map(len, class_groups)) < log_probs.shape[1]:
        retained = functional.interpolate(classes.exp().sum(1, keepdim=True), heat.shape[2:])
        heat = (heat.sigmoid() * retained).logit(1e-6)
    return heat, torch.cat([box[:, :4], classes], 1)


def compute_soft_loss(
    student: tuple[Tensor, Tensor], teacher: tuple[Tensor, Tensor], temperature: float
) -> Tensor:
    """Return the loss between two (heat logits, box values) pairs; 0 if they are equal."""
    (heat, box), (teacher_heat, teacher_box) = student, teacher
    probability = functional.max_pool2d(teacher_heat.sigmoid(), BOX_STRIDE // HEAT_STRIDE)[:, 0]
    weight = probability.square() * (probability > _MIN_PROBABILITY)
    # Expand each centre logit to two classes: plant and background.
    binary_logits = [functional.pad(logits, (0, 0, 0, 0, 0, 1)) for logits in (heat, teacher_heat)]
    # Down-weight background cells, which would otherwise dominate the loss.
    cell_weight = torch.maximum(heat.detach(), teacher_heat).sigmoid()[:, 0]
    centre_loss = cell_weight * _compute_kl(binary_logits[0], binary_logits[1], temperature)
    class_loss = _compute_kl(box[:, 4:], teacher_box[:, 4:], temperature)
    box_loss = (box[:, :4] - teacher_box[:, :4]).abs().sum(1)
    total = centre_loss.sum() + 0.5 * (weight * (class_loss + box_loss)).sum()
    return total / weight.sum().clamp(min=8)


def _compute_kl(logits: Tensor, target_logits: Tensor, temperature: float) -> Tensor:
    """Return the KL divergence times `temperature` squared, which normalises the gradient."""
    student, teacher = ((values / temperature).log_softmax(1) for values in (logits, target_logits))
    divergence = functional.kl_div(student, teacher, reduction="none", log_target=True)
    return temperature**2 * divergence.sum(1)


def match_teacher_classes(classes: Sequence[str], teacher_names: Sequence[str]) -> list[list[int]]:
    """Return, for each of the student's `classes`, the matching indices in `teacher_names`."""
    keys = [name.casefold() for name in teacher_names]
    groups = [[i for i, key in enumerate(keys) if key == name.casefold()] for name in classes]
    # A student's only crop class, or only weed class, matches regardless of its name.
    for weed in (False, True):
        same_kind = [group for group, name in zip(groups, classes) if is_weed(name) == weed]
        if same_kind == [[]]:
            same_kind[0] += [i for i, name in enumerate(teacher_names) if is_weed(name) == weed]
    if missing := [name for name, group in zip(classes, groups) if not group]:
        cause = f"the data also has {', '.join(missing)}, not only {', '.join(teacher_names)}"
        raise StandcountError("teacher", cause, "Train the teacher on this data first.")
    return groups
