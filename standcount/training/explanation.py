"""The `explain` command: a Grad-CAM overlay for each image."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any, Sequence

import cv2
import numpy as np

from standcount.edge.errors import StandcountError
from standcount.edge.images import find_files, read_image, write_image
from standcount.edge.model import read_model_info
from standcount.edge.output_directory import OutputDirectory
from standcount.training.checkpoint import Checkpoint, load_checkpoint
from standcount.training.file_names import reserve_stem
from standcount.training.gradcam import compute_grad_cam
from standcount.training.run import open_temporary_detector

_SUFFIX = "-gradcam.jpg"


def explain_images(
    paths: Sequence[Path],
    out: Path,
    model: str = "default",
    layer: str = "neck",
    class_name: str | None = None,
    gsd_cm: float | None = None,
    pooled: bool = False,
) -> dict[str, Any]:
    """Write an overlay to `out` for each image in `paths`; list unreadable ones in `problems`."""
    checkpoint = _load_source_checkpoint(model)
    class_id = _find_class_id(checkpoint.info.classes, class_name)
    images = [path for path in find_files(paths) if not path.name.endswith(_SUFFIX)]
    if not images:
        raise StandcountError(paths[0], "the path holds no image", "Give JPEG, PNG or TIFF files.")
    stems: Counter[str] = Counter()
    names = [reserve_stem(path.stem, stems) + _SUFFIX for path in images]
    overlays, errors = [], []
    with OutputDirectory(out, "explain", [f"*{_SUFFIX}"]) as directory, open_temporary_detector(
        checkpoint
    ) as detector:
        directory.check_names(names)
        for path, name in zip(images, names):
            try:
                bgr = read_image(path)
            except StandcountError as error:
                errors.append(str(error))
                continue
            resampled = detector.preprocess_image(bgr, gsd_cm)
            cam = compute_grad_cam(checkpoint, resampled, layer, class_id, pooled)
            write_image(directory.staging / name, draw_overlay(bgr, cam))
            target = str(out / name)
            overlays.append({"image": str(path), "picture": target, "blank": not cam.any()})
        directory.commit()
    return {"layer": layer, "pictures": overlays, "problems": errors}


def draw_overlay(bgr: np.ndarray, cam: np.ndarray) -> np.ndarray:
    levels = cv2.resize((255 * cam).astype(np.uint8), (bgr.shape[1], bgr.shape[0]))
    return cv2.addWeighted(bgr, 0.55, cv2.applyColorMap(levels, cv2.COLORMAP_TURBO), 0.45, 0)


def _load_source_checkpoint(model: str) -> Checkpoint:
    """Load the checkpoint of `model`. An ONNX file has no gradients, so find its source."""
    path = Path(model)
    if path.suffix.lower() != ".onnx":
        return load_checkpoint(model)
    provenance = read_model_info(path).provenance
    checkpoint = load_checkpoint(
        path.parent if (path.parent / "checkpoint.pt").exists() else "default"
    )
    if any(provenance.get(key) != value for key, value in checkpoint.info.provenance.items()):
        remedy = "Pass the checkpoint.pt that the model was exported from."
        raise StandcountError(path, "the model's checkpoint is not in the same directory", remedy)
    return checkpoint


def _find_class_id(classes: Sequence[str], name: str | None) -> int | None:
    names = [label.casefold() for label in classes]
    if name is not None and name.casefold() not in names:
        raise StandcountError(name, "the model has no such class", f"Use {', '.join(classes)}.")
    return None if name is None else names.index(name.casefold())
