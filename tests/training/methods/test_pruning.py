import numpy as np
import pytest
import torch
from torch import nn

from standcount.edge.model import ModelInfo, read_model_info
from standcount.training.blocks import ECA
from standcount.training.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from standcount.training.network import count_parameters
from standcount.training.presets import build_network
from standcount.training.pruning.channels import Channels
from standcount.training.pruning.gamma import select_by_gamma
from standcount.training.pruning.pagcp import compute_tolerances, select_by_pagcp
from standcount.training.pruning.settings import PruneSettings
from standcount.training.run import start_run
from standcount.training.settings import TrainSettings

FAST_FLAGS = "--batch=8", "--crop-px=64", "--threads=1"


def compute_outputs(network):
    images = np.random.default_rng(0).integers(0, 256, (2, 64, 96, 3), np.uint8)
    with torch.no_grad():
        return torch.cat([tensor.flatten() for tensor in network(torch.from_numpy(images))])


def select_half(channels):
    keep, rng = channels.select_all(), np.random.default_rng(0)
    for group in channels.groups:
        keep[rng.permutation(group)[: len(group) // 2]] = False
    return keep


def zero_consumers(channels, keep):
    """Zero the weights that read the units which `keep` excludes, without changing shapes."""
    for name, dim, units in channels.axes:
        if dim == 1:
            channels.weights[name][:, ~keep[units]] = 0
    channels.apply_selection(channels.select_all())


@pytest.mark.parametrize("preset", ["lean", "m0", "m3", "yolov4-tiny"])
def test_removing_unused_channels_preserves_outputs(preset):
    torch.manual_seed(0)
    network = build_network(preset, 2, 0.25).train()
    channels = Channels(network)
    keep = select_half(channels)
    zero_consumers(channels, keep)
    full_count, before = count_parameters(network), compute_outputs(network)
    channels.apply_selection(keep)
    assert (
        count_parameters(network)
        == round(channels.compute_size(keep, "parameters"))
        < 0.5 * full_count
    )
    torch.testing.assert_close(compute_outputs(network), before, atol=2e-3, rtol=0)


@pytest.mark.parametrize("preset", ["yolov5-m3", "yolov4"])
def test_pruned_attention_network_loads_into_its_preset(preset, tmp_path):
    network = build_network(preset, 1, 0.125).eval()
    channels, full_count = Channels(network), count_parameters(network)
    channels.apply_selection(select_half(channels))
    info = ModelInfo(("maize",), (0.4,), 14)
    save_checkpoint(tmp_path / "checkpoint.pt", Checkpoint(network, preset, 0.125, info))
    loaded = load_checkpoint(tmp_path).network
    assert count_parameters(loaded) < 0.5 * full_count
    torch.testing.assert_close(compute_outputs(loaded), compute_outputs(network))


def test_pruning_preserves_eca_channel_neighbours():
    network = build_network("lean", 1)
    eca = next(layer for layer in network.modules() if isinstance(layer, ECA))
    eca.kernel.data = torch.tensor([1.0, 2.0, 3.0])
    channels, band = Channels(network), eca.build_band_matrix().detach()
    channels.apply_selection(select_half(channels))
    assert len(eca.positions) == len(band) // 2
    assert torch.equal(eca.build_band_matrix(), band[eca.positions][:, eca.positions])


def test_gamma_ranking_removes_smallest_scales():
    network = build_network("lean", 1)
    scales = network.head.shared.norm.weight
    scales.data[::2] = 0.01
    channels = Channels(network)
    target_size = count_parameters(network) - 1
    channels.apply_selection(select_by_gamma(channels, target_size, PruneSettings()))
    assert scales.tolist() == [1.0] * 16


def test_pagcp_removes_only_unused_channels_at_strict_tolerance(dataset_path, run_path, tmp_path):
    run = start_run(dataset_path, tmp_path, TrainSettings(start_from=run_path, batch=8, crop_px=64))
    run.close()
    channels = Channels(run.checkpoint.network)
    units = next(
        units for name, dim, units in channels.axes if (name, dim) == ("head.box.weight", 1)
    )
    expected = channels.select_all()
    expected[units[::2]] = False
    zero_consumers(channels, expected)
    strict = PruneSettings(layer_tolerance=1e-4, total_tolerance=2e-3)
    keep = select_by_pagcp(channels, 0, [run.batches.sample_batch()], strict, "quality")
    assert keep[units].tolist() == expected[units].tolist()


@pytest.mark.parametrize(("layers", "first", "total"), [(2, 0.02, 1), (60, 0.2, 10), (60, 0.02, 1)])
def test_tolerances_compound_to_total(layers, first, total):
    series = compute_tolerances(layers, PruneSettings(layer_tolerance=first, total_tolerance=total))
    assert series[0] == first
    assert np.prod(1 + series) == pytest.approx(1 + total)


def test_layer_tolerance_is_clamped_to_total():
    series = compute_tolerances(5, PruneSettings(layer_tolerance=3, total_tolerance=0.1))
    assert np.prod(1 + series) == pytest.approx(1.1)


@pytest.mark.parametrize(("method", "measure"), [("pagcp", "parameters"), ("bn", "flops")])
def test_prune_writes_smaller_accurate_model(
    method, measure, dataset_path, run_path, run_command, tmp_path
):
    arguments = (
        "prune",
        dataset_path,
        "--from",
        run_path,
        "--out",
        tmp_path,
        "--steps=30",
        *FAST_FLAGS,
    )
    result = run_command(*arguments, "--method", method, "--measure", measure, "--ratio=0.3")
    assert result["pruning"][f"{measure}_removed"] >= 0.3
    assert result["centre_f1"] > result["pruning"]["before"]["centre_f1"] - 0.1
    network = load_checkpoint(tmp_path).network
    assert count_parameters(network) == result["parameters"]
    assert result["parameters"] < result["pruning"]["before"]["parameters"]
    widths = {m.num_features for m in network.modules() if isinstance(m, nn.BatchNorm2d)}
    assert all(width % 16 == 0 for width in widths)
    assert read_model_info(tmp_path / "model.onnx").provenance["pruning"]["method"] == method

    resumed = run_command(*arguments, "--resume")
    assert (resumed["parameters"], resumed["steps"]) == (result["parameters"], result["steps"])


def test_prune_refuses_unreachable_ratio(dataset_path, run_path, run_command, tmp_path):
    arguments = (
        "prune",
        dataset_path,
        "--from",
        run_path,
        "--out",
        tmp_path,
        "--ratio=0.99",
        *FAST_FLAGS,
    )
    assert "% of this model's parameters can be removed" in run_command(
        *arguments, should_fail=True
    )
    assert not [*tmp_path.rglob("*.pt"), *tmp_path.rglob("*.onnx")]
