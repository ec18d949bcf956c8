import pytest
import torch

from standcount.edge.errors import StandcountError
from standcount.training.distillation import (
    compute_soft_loss,
    map_teacher_outputs,
    match_teacher_classes,
)

SHIPPED = ("soybean", "maize", "weed")


def generate_outputs(seed):
    generator = torch.Generator().manual_seed(seed)
    return (torch.randn(shape, generator=generator) for shape in [(1, 1, 8, 8), (1, 6, 4, 4)])


@pytest.mark.parametrize("temperature", [1, 4])
def test_soft_loss_gradient_points_to_teacher(temperature):
    teacher, student = (
        tuple(generate_outputs(0)),
        tuple(tensor.requires_grad_() for tensor in generate_outputs(1)),
    )
    assert compute_soft_loss(teacher, teacher, temperature) == pytest.approx(0, abs=1e-6)
    compute_soft_loss(student, teacher, temperature).backward()
    assert (student[0].grad * (student[0] - teacher[0]) > 0).all()
    assert (student[1].grad * (student[1] - teacher[1]))[:, :4].min() >= 0


def test_soft_loss_gradient_norm_is_independent_of_temperature():
    teacher, norms = tuple(0.3 * tensor for tensor in generate_outputs(0)), []
    for temperature in (1, 8):
        heat = (teacher[0] + 0.1).requires_grad_()
        compute_soft_loss((heat, teacher[1]), teacher, temperature).backward()
        norms.append(heat.grad.norm().item())
    assert norms[1] == pytest.approx(norms[0], rel=0.1)


@pytest.mark.parametrize(
    ("student", "expected"),
    [
        (("Weed", "Maize"), [[2], [1]]),
        (("seedling",), [[0, 1]]),
        (("potato", "weeds"), [[0, 1], [2]]),
        (("soybean",), [[0]]),
    ],
)
def test_teacher_classes_match_by_name_or_by_crop_and_weed(student, expected):
    assert match_teacher_classes(student, SHIPPED) == expected


def test_ambiguous_teacher_classes_are_refused():
    with pytest.raises(StandcountError, match="also has potato, beet"):
        match_teacher_classes(("potato", "beet"), SHIPPED)


def test_teacher_weeds_are_suppressed_for_crop_only_student():
    heat, box = torch.full((1, 1, 2, 4), 3.0), torch.zeros(1, 7, 1, 2)
    box[0, 4, 0, 0] = box[0, 6, 0, 1] = 12  # a soybean, and a weed beside it
    target_heat, values = map_teacher_outputs(heat, box, [[0]])
    assert target_heat[0, 0, 0].sigmoid().tolist() == pytest.approx([0.953, 0.953, 0, 0], abs=1e-3)
    assert values.shape == (1, 5, 1, 2)


def test_distill_learns_from_soft_loss_alone(dataset_path, run_path, run_command, tmp_path):
    flags = "--alpha=1", "--steps=70", "--batch=8", "--crop-px=64", "--threads=1", "--width=0.5"
    result = run_command("distill", dataset_path, "--teacher", run_path, "--out", tmp_path, *flags)
    assert result["by_class"]["soybean"]["centre_f1"] > 0.7
    assert result["distillation"] == {"teacher": "lean", "temperature": 2, "alpha": 1}
    assert (tmp_path / "model.onnx").stat().st_size < (run_path / "model.onnx").stat().st_size
