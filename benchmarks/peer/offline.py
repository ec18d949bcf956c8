"""Import this first: it disables the peers' telemetry, downloads and network access."""

import os
import socket
import sys
import tempfile
from pathlib import Path

_CONFIG_DIRECTORY = Path(tempfile.gettempdir(), "standcount-peers")
(_CONFIG_DIRECTORY / "Ultralytics").mkdir(parents=True, exist_ok=True)
(_CONFIG_DIRECTORY / "Ultralytics" / "Arial.ttf").touch()  # or training downloads it
os.environ.update(
    YOLO_CONFIG_DIR=str(_CONFIG_DIRECTORY),
    YOLO_OFFLINE="true",
    YOLO_AUTOINSTALL="false",
    YOLO_VERBOSE="false",
    ORT_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    NNCF_CI="1",
)
sys.modules["openvino_telemetry"] = None


def _refuse_connection(*_, **__):
    raise OSError("the peers run offline")


socket.getaddrinfo = socket.socket.connect = socket.socket.connect_ex = _refuse_connection

import ultralytics  # noqa: E402

ultralytics.settings.update(sync=False)
