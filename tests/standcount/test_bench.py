import json

from standcount.cli import main
from standcount.edge.model import SHIPPED_MODEL, read_model_info


def test_bench_reports_stages_and_computer(capsys):
    flags = ["--size", "1400x300", "--frames", "3", "--backend", "onnxruntime", "--json"]
    assert main(["bench", *flags]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["size_wh"], result["tiles"], result["backend"]) == (
        [1400, 300],
        2,
        "onnxruntime",
    )
    assert list(result["stages"]) == ["debayer", "tile", "infer", "merge", "detect"]
    assert result["model"]["sha256"] == read_model_info(SHIPPED_MODEL).sha256
    assert result["plants_per_frame"] > 100 and "onnxruntime" in result["computer"]["versions"]


def test_bench_rejects_directory_without_images(capsys, tmp_path):
    assert main(["bench", str(tmp_path)]) == 1
    assert f"{tmp_path}: the path contains no image" in capsys.readouterr().err
