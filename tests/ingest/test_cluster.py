import socket

import numpy as np
import pytest
from distributed import LocalCluster

from standcount.edge.detection.detector import Detector
from standcount.edge.errors import StandcountError
from standcount.edge.images import write_image
from standcount.ingest import cluster, windows
from tests.ingest.makers import run_count, write_photo, write_raster

pytestmark = pytest.mark.filterwarnings("ignore:Setting `dashboard` is discouraged")


@pytest.fixture(scope="module")
def address():
    # With a host given, distributed does not probe for an outside address.
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        dashboard=False,
    ) as local_cluster:
        yield local_cluster.scheduler_address


def test_cluster_writes_same_files_as_one_process(tmp_path, address, ground, monkeypatch):
    monkeypatch.setattr(windows, "WINDOW_PX", 512)
    directory = tmp_path / "in"
    for index in range(3):
        write_image(directory / f"{index}.png", ground[:200, index * 200 :][:, :200])
        xmp = {"Camera:Yaw": 0, "Camera:Pitch": 0, "Camera:AboveGroundAltitude": 2}
        position = 42, 10 + index * 0.6 / 82_850
        write_photo(directory / f"{index}.jpg", ground[:300, index * 150 :][:, :400], xmp, position)
    (directory / "cut.png").write_bytes((directory / "0.png").read_bytes()[:900])
    alpha = np.tri(800, 1100, 200, np.uint8) * 255
    write_raster(directory / "field.tif", ground, alpha=alpha)
    options = {"gsd_cm": 0.4, "height_m": 2.0}
    local = run_count(directory, tmp_path / "local", **options)

    remote, get_detector = [], cluster._get_detector
    monkeypatch.setattr(
        cluster, "_get_detector", lambda *key: remote.append(get_detector(*key)) or remote[-1]
    )
    distributed = run_count(directory, tmp_path / "distributed", scheduler=address, **options)
    assert len(remote) >= local.frames and all(isinstance(each, Detector) for each in remote)
    assert (distributed.parts, distributed.problems) == (local.parts, local.problems)
    assert [part["source"] for part in distributed.parts] == ["photos", "pictures", "orthomosaic"]
    for name in ("detections.csv", "images.csv"):
        assert (tmp_path / "distributed" / name).read_bytes() == (
            tmp_path / "local" / name
        ).read_bytes()


def test_unreachable_scheduler_is_reported(tmp_path, ground, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_TIMEOUT_S", 0.2)
    write_image(tmp_path / "a.png", ground[:64, :64])
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        closed = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(StandcountError, match="no Dask scheduler answers"):
            run_count(tmp_path / "a.png", tmp_path / "out", scheduler=closed)
