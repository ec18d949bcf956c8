"""Everything that runs on the aircraft: Python 3.8, no torch."""

import os

RELEASE = "0.2.0"

# A second copy under the directory's name would define distinct classes and exceptions.
if __name__ != "standcount.edge":
    raise ImportError("import standcount.edge, not edge")

# onnxruntime's official builds report usage to Microsoft unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
