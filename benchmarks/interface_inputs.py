"""Synthetic inputs for interfaces.py, at a base size and at ten times that size."""

from __future__ import annotations

import shutil
from pathlib import Path

import cv2

from benchmarks.count_inputs import LAYOUTS, make_ground, write_orthomosaic, write_video
from benchmarks.review_speed import make_flight
from standcount.edge.images import write_image
from standcount.simulation.field import CLASSES, render_field
from standcount.simulation.flight import FlightPlan, SimulatedFlight
from standcount.training.labels import write_yolo_labels
from tests.support.recording import write_recording
from tests.support.row_scenes import RowScene

SCALES = (1, 10)


def write_inputs(root: Path) -> None:
    ground = make_ground(None)
    write_image(root / "small.jpg", ground[:640, :640])
    write_image(root / "frame.jpg", ground[:2048, :3072])
    write_image(root / "rows.jpg", cv2.resize(RowScene(seed=9).render()[0], (1280, 720)))
    for scale in SCALES:
        directory = root / str(scale)
        shutil.rmtree(directory, ignore_errors=True)
        for name, source_name, count in (("images", "frame.jpg", 10), ("rows", "rows.jpg", 30)):
            (directory / name).mkdir(parents=True)
            for index in range(count * scale):
                shutil.copy(root / source_name, directory / name / f"{index:03d}.jpg")
        write_video(directory / "video.mp4", ground, 30 * scale)
        write_orthomosaic(
            directory / "ortho.tif", ground, round(5000 * scale**0.5), LAYOUTS["jpeg"]
        )
        plan = FlightPlan((1536, 1024), length_m=12.0 * scale, passes=1, speed_m_s=8.0, fps=8.0)
        write_recording(SimulatedFlight(plan), directory / "recording")
        make_flight(directory / "flight", 20_000 * scale)
        write_labelled_images(directory / "labelled", 8 * scale)
    (root / "ready").touch()


def write_labelled_images(directory: Path, count: int) -> None:
    for seed in range(count):
        field = render_field(384, 384, seed=100 + seed)
        write_image(directory / f"images/{seed}.jpg", field.bgr)
        write_yolo_labels(directory / f"labels/{seed}.txt", field.plants, (384, 384))
    (directory / "classes.txt").write_text("\n".join(CLASSES))
