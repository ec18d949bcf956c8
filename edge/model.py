"""Model files and their ONNX metadata."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from standcount.edge.errors import StandcountError

SHIPPED_MODEL = Path(__file__).parent / "models" / "default.onnx"
METADATA_KEY = "standcount"
_GRAPH_FIELD, _METADATA_FIELD = 7, 14  # of ONNX's ModelProto
FORMAT_VERSION = 2
MAX_MODEL_BYTES = 1 << 30
HEAT_STRIDE = 4  # pixels per cell of the `heat` output
BOX_STRIDE = 8  # pixels per cell of the `box` output
MODEL_REMEDY = "Use a model.onnx that `standcount train` or `standcount export` wrote."


@dataclass(frozen=True)
class ModelInfo:
    classes: tuple[str, ...]
    thresholds: tuple[float, ...]  # the minimum score for counting, per class
    plant_px: float  # the median plant size in training
    gsd_cm: float | None = None  # the ground sample distance in training, if known
    image_scale: float = 1.0  # the resize factor for images of unknown gsd_cm
    max_cover: float = 0.5  # the maximum countable vegetation fraction
    min_spacing: float = 1.2  # in plant sizes; touching plants that stand closer are a closed row
    needs_colour: bool = True
    balances_colour: bool = False  # trained on images whose soil has one colour
    adapts_scale: bool = False  # measures plants of any size, so their size sets the scale
    channel_order: str = "BGR"
    precision: str = "fp32"
    metrics: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    sha256: str = ""  # of the file; not stored in it

    def compute_scale_factor(self, gsd_cm: float | None) -> float:
        """Return the factor that resizes an image at `gsd_cm` to the training scale."""
        return gsd_cm / self.gsd_cm if gsd_cm and self.gsd_cm else self.image_scale

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT_VERSION, **dataclasses.asdict(self)}

    def to_json(self) -> str:
        return json.dumps({key: value for key, value in self.to_dict().items() if key != "sha256"})

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> ModelInfo:
        values = {
            item.name: stored[item.name] for item in dataclasses.fields(cls) if item.name in stored
        }
        values["classes"] = tuple(map(str, values["classes"]))
        values["thresholds"] = tuple(map(float, values["thresholds"]))
        info = cls(**values)
        if not info.classes or len(info.classes) != len(info.thresholds):
            raise ValueError(f"expected one threshold per class, got {info.thresholds}")
        if info.channel_order != "BGR":
            raise ValueError(f"channel_order must be BGR, got {info.channel_order}")
        return info


def is_weed(class_name: str) -> bool:
    """True for a name that contains "weed" or the word "grass"; "ryegrass" can be a crop."""
    return bool(re.search(r"weed|(?<![a-z])grass(es)?(?![a-z])", class_name.lower()))


def read_model_info(path: Path) -> ModelInfo:
    if not path.is_file():
        raise StandcountError(path, "there is no such model file", MODEL_REMEDY)
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise StandcountError(path, "the file is past the limit of 1 GiB for a model", MODEL_REMEDY)
    content = path.read_bytes()
    text = _read_metadata(path, content).get(METADATA_KEY.encode())
    if text is None:
        raise StandcountError(path, "the model has no Standcount metadata", MODEL_REMEDY)
    try:
        stored = json.loads(text)
        if stored["format"] > FORMAT_VERSION:
            cause = f"model format {stored['format']} is newer than format {FORMAT_VERSION}"
            raise StandcountError(path, cause, "Upgrade Standcount.")
        return ModelInfo.from_dict({**stored, "sha256": hashlib.sha256(content).hexdigest()})
    except (ValueError, KeyError, TypeError) as error:
        raise StandcountError(path, f"the metadata is not valid ({error})", MODEL_REMEDY) from error


def _read_metadata(path: Path, content: bytes) -> dict[bytes, bytes]:
    """Read `metadata_props` with protobuf alone.

    Importing onnx takes longer than a small job, and importing onnxruntime can abort the process
    on a Jetson that has a CPU core offline.
    """
    from google.protobuf import empty_pb2, message, unknown_fields

    def parse_fields(data: bytes) -> list[Any]:
        return list(unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(data)))

    try:
        fields = parse_fields(content)
        if not any(each.field_number == _GRAPH_FIELD for each in fields):
            raise ValueError("the model has no graph")
        entries = (
            parse_fields(each.data) for each in fields if each.field_number == _METADATA_FIELD
        )
        return {entry[0].data: entry[-1].data for entry in entries if entry}
    except (message.DecodeError, TypeError, ValueError) as error:
        raise StandcountError(path, "the file is damaged, or not ONNX", MODEL_REMEDY) from error
