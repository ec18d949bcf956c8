"""Train YOLO11n from scratch in the peers' environment. Usage: train.py DATA OUT MINUTES"""

import shutil
import sys
from pathlib import Path

import offline  # noqa: F401
import torch
from ultralytics import YOLO

if __name__ == "__main__":
    data_path, output_directory = Path(sys.argv[1]), Path(sys.argv[2]).resolve()
    minutes = float(sys.argv[3])
    # Ultralytics writes caches beside the labels, so it gets a copy.
    shutil.copytree(data_path, output_directory / "data", dirs_exist_ok=True)
    model = YOLO("yolo11n.yaml")
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(1))
    model.train(
        data=str(output_directory / "data" / "data.yaml"),
        time=minutes / 60,
        imgsz=640,
        # Small batches without accumulation, because the step count limits a short run.
        batch=2,
        nbs=2,
        optimizer="AdamW",
        lr0=0.002,
        warmup_bias_lr=0.002,
        scale=0.2,
        flipud=0.5,
        cache="ram",
        device="cpu",
        amp=False,
        plots=False,
        val=False,
        project=str(output_directory),
        name="run",
        exist_ok=True,
    )
    shutil.copy(output_directory / "run" / "weights" / "last.pt", output_directory / "yolo11n.pt")
