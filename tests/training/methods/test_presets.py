import numpy as np
import onnx
import pytest
import torch

from standcount.edge.backends.onnxruntime import OnnxRuntimeBackend
from standcount.edge.errors import StandcountError
from standcount.edge.images import write_image
from standcount.edge.model import ModelInfo
from standcount.export.graph import fold_constants
from standcount.export.tensorrt_compatibility import find_compatibility_errors
from standcount.simulation.autopilot import EPOCH_UNIX_S, Vehicle, write_tlog
from standcount.simulation.field import render_field
from standcount.simulation.flight import FlightPlan, SimulatedFlight
from standcount.training.architectures.attention import CBAM, MetaACON
from standcount.training.architectures.deep import DeepNetwork
from standcount.training.batches import Batches
from standcount.training.blocks import ECA, WeightedSum
from standcount.training.checkpoint import Checkpoint
from standcount.training.data import load_labelled_image
from standcount.training.labels import read_dataset
from standcount.training.loop import fit_network
from standcount.training.network import Head, Network, count_parameters
from standcount.training.presets import PRESETS, build_network
from standcount.training.run import commit_model
from standcount.training.run_directory import RunDirectory
from standcount.training.settings import TrainSettings


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """The flags that replay two frames of a flight."""
    directory = tmp_path_factory.mktemp("recording")
    flight = SimulatedFlight(FlightPlan(size_wh=(160, 96), length_m=1, passes=1))
    lines = ["image,unix_time"]
    for frame, _ in list(flight.generate_frames())[:2]:
        write_image(directory / "frames" / frame.name, flight.render(frame.time))
        lines.append(f"{frame.name},{EPOCH_UNIX_S + frame.time}")
    (directory / "frames.csv").write_text("\n".join(lines))
    write_tlog(directory / "flight.tlog", Vehicle(flight.get_reported_pose), 0.5)
    flight.lens.save(directory / "lens.yaml")
    files = {"camera": "frames.csv", "mavlink": "flight.tlog", "lens": "lens.yaml"}
    return [f"--{flag}={directory / name}" for flag, name in files.items()]


@pytest.mark.parametrize("preset", [name for name in PRESETS if name != "m5"])  # m5 is m4
def test_preset_trains_exports_and_runs(preset, dataset_path, recording, run_command, tmp_path):
    settings = TrainSettings(steps=1, batch=2, crop_px=64, seed=1)
    image = load_labelled_image(read_dataset(dataset_path).train[0], 1)
    torch.manual_seed(0)
    network = build_network(preset, 2, 0.125)
    checkpoint = Checkpoint(network, preset, 0.125, ModelInfo(("soybean", "weed"), (0.4, 0.4), 14))
    stem = next(network.backbone.parameters())
    untrained = stem.detach().clone()
    fit_network(checkpoint, Batches([lambda: image], settings), settings)
    assert not torch.allclose(stem, untrained)

    with RunDirectory(tmp_path) as directory:
        commit_model(checkpoint, directory)
    model = tmp_path / "model.onnx"
    assert not find_compatibility_errors(fold_constants(onnx.load(model)))
    tile = np.ascontiguousarray(image.bgr[:96, :160])  # odd at stride 32, and not as traced
    heat, box = next(OnnxRuntimeBackend(model, 1).infer([tile]))
    with torch.no_grad():
        logits, values = network(torch.from_numpy(tile)[None])
    np.testing.assert_allclose(heat.ravel(), logits.sigmoid().ravel(), atol=1e-4)
    np.testing.assert_allclose(box.ravel(), values.ravel(), atol=1e-3)

    flags = "--model", model, "--backend=onnxruntime", "--threads=1", "--out", tmp_path / "flights"
    result = run_command("run", *recording, *flags)
    assert (result["frames"], result["frames_dropped"]) == (2, 0)
    assert result["area_m2"] > 0


@pytest.mark.parametrize(
    ("preset", "published"),
    [("m0", 7_012_822), ("m1", 3_794_382), ("m2", 3_794_843), ("m3", 3_860_379), ("m5", 1_434_219)],
)
def test_parameter_counts_match_soybean_paper(preset, published):
    with torch.device("meta"):
        assert count_parameters(build_network(preset, 1)) == pytest.approx(published, rel=0.1)


@pytest.mark.parametrize(("preset", "width"), [("m9", 1), ("m0", 0), ("yolov4", 100)])
def test_build_network_refuses_invalid_preset_or_width(preset, width):
    with pytest.raises(StandcountError, match=r"no such preset|must be in"):
        build_network(preset, 1, width)


@pytest.mark.parametrize(
    "build_layer", [lambda: ECA(16), lambda: CBAM(16, 8, True), lambda: MetaACON(16, 8)]
)
def test_attention_is_local(build_layer):
    torch.manual_seed(0)
    layer, features = build_layer(), torch.randn(1, 16, 8, 48)
    for parameter in layer.parameters():
        parameter.data.normal_(0, 0.3)
    torch.testing.assert_close(layer(features[..., :32])[..., :16], layer(features)[..., :16])


def test_eca_equals_convolution_across_channels():
    layer, features = ECA(8, kernel=3, window=1), torch.linspace(-1, 1, 8).view(1, 8, 1, 1)
    layer.kernel.data = torch.tensor([0.5, -1.0, 2.0])
    gate = torch.conv1d(features.view(1, 1, 8), layer.kernel.view(1, 1, 3), padding=1).sigmoid()
    for variant in (layer, layer.to_frozen()):
        torch.testing.assert_close(variant(features), features * gate.view(1, 8, 1, 1))


def test_fusion_weights_are_positive_and_normalised():
    fusion = WeightedSum(3)
    fusion.weights.data = torch.tensor([3.0, 1.0, -5.0])
    maps = torch.tensor([[4.0], [8.0], [100.0]]).unbind()
    for variant in (fusion, fusion.to_frozen()):
        assert variant(maps).item() == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize("crops", [1, 5, 9])
def test_stitched_batch_matches_separate_crops(crops):
    head = Head(4, 4, 1)
    head.shared = torch.nn.Identity()  # so that no output sees a neighbouring crop
    modules = torch.nn.Conv2d(3, 4, 8, 8), torch.nn.Identity(), head
    images = torch.randint(0, 256, (crops, 32, 64, 3), dtype=torch.uint8)
    torch.testing.assert_close(DeepNetwork(*modules)(images), Network(*modules)(images))


def test_deep_preset_generalises_from_crops_to_tile():
    torch.manual_seed(0)
    network = build_network("m3", 1, 0.125)
    tile = torch.from_numpy(render_field(512, 512).bgr)[None]
    crops = tile[0, :384, :384].reshape(6, 64, 6, 64, 3).transpose(1, 2).flatten(0, 1)
    with torch.no_grad():
        torch.optim.swa_utils.update_bn([crops], network)
        on_crops, on_tile = (network.eval()(images)[1].std() for images in (crops, tile))
    assert on_tile < 2 * on_crops


def test_deep_preset_bounds_outlier_activations():
    torch.manual_seed(0)
    network = build_network("m3", 1, 0.125)
    tile = torch.from_numpy(render_field(256, 256).bgr)[None]
    with torch.no_grad():
        torch.optim.swa_utils.update_bn([tile], network)
        baseline = network.eval()(tile)[1].abs().max()
        tile[:, 64:192, 64:192] = torch.tensor([255, 0, 255])  # a tarpaulin
        assert network(tile)[1].abs().max() < 5 * baseline
