"""Train every preset and method for the same number of steps, and score it on DATA's val split.

Finished trials are cached in --out, so the same command resumes after an interruption, and a
second run with --latency only times the models. The tables are printed as Markdown.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import shutil
import sys
import time
from pathlib import Path
from typing import Any, Callable

from ablation_conditions import measure_cpu_ms, score_conditions
from ablation_trials import TRIALS

from standcount.commands.options import parse_positive_float, parse_positive_int
from standcount.commands.training_options import crop_side
from standcount.edge.detection.settings import BACKENDS
from standcount.edge.files import write_atomically
from standcount.training.labels import read_dataset
from standcount.training.settings import TrainSettings

CONDITION_TRIALS = ("m4", "lean")
ACCURACY_COLUMNS = {
    "AP50": "{ap50:.3f}",
    "Centre F1": "{centre_f1:.3f}",
    "Count error": "{count_error:.1%}",
}
SIZE_COLUMNS = {"Parameters": "{parameters:,}", "MB": "{megabytes:.1f}"}


def load_or_compute(path: Path, compute: Callable[[], Any]) -> Any:
    if not path.exists():
        write_atomically(path, json.dumps(compute(), indent=1).encode())
    return json.loads(path.read_text())


def run_trial(
    name: str, data_path: Path, output_directory: Path, base_settings: TrainSettings
) -> dict:
    trial, directory = TRIALS[name], output_directory / name
    settings = dataclasses.replace(base_settings, **trial.overrides)
    if trial.prerequisite:
        run_trial(trial.prerequisite, data_path, output_directory, base_settings)
        settings = dataclasses.replace(
            settings, start_from=str(output_directory / trial.prerequisite)
        )

    def run_training() -> dict:
        shutil.rmtree(directory, ignore_errors=True)  # left by an interrupted trial
        print(f"Training {name}", file=sys.stderr)
        start_time = time.process_time()
        return {
            **trial.method(data_path, directory, settings),
            "cpu_s": time.process_time() - start_time,
        }

    result = load_or_compute(directory / "trial.json", run_training)
    megabytes = (directory / "model.onnx").stat().st_size / 1e6
    return {**result, "label": trial.label, "paper": trial.paper, "megabytes": megabytes}


def print_table(title: str, columns: dict[str, str], rows: list[dict]) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |\n{'|---' * (1 + len(columns))}|")
    for row in rows:
        values = {key: float("nan") if value is None else value for key, value in row.items()}
        cells = (template.format(**{"paper": "", **values}) for template in columns.values())
        print(f"| {row['label']} | {' | '.join(cells)} |")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_flag = parser.add_argument
    add_flag("data", type=Path, metavar="DATA", help="labelled images, with a val split")
    add_flag("--out", type=Path, required=True, metavar="DIR")
    add_flag(
        "--gsd", type=parse_positive_float, required=True, metavar="CM", help="DATA's cm per pixel"
    )
    add_flag("--steps", type=parse_positive_int, default=150)
    add_flag("--batch", type=parse_positive_int, default=9)
    add_flag("--crop-px", type=crop_side, default=128)
    add_flag("--threads", type=parse_positive_int, default=1, help="for training")
    add_flag("--trials", nargs="+", choices=TRIALS, default=list(TRIALS), metavar="NAME")
    add_flag("--latency", nargs="+", choices=BACKENDS, default=[], metavar="BACKEND")
    args = parser.parse_args()
    budget = {key: getattr(args, key) for key in ("gsd", "steps", "batch", "crop_px")}
    budget["data"] = args.data.resolve().name
    budget_path = args.out / "budget.json"
    if not budget_path.exists() and any(args.out.glob("*")):
        parser.error(f"{args.out} is not empty; choose an empty --out")
    if (previous := load_or_compute(budget_path, lambda: budget)) != budget:
        parser.error(f"{args.out} contains trials of {previous}; choose another --out")
    return args


def main() -> None:
    args = parse_arguments()
    base_settings = TrainSettings(
        steps=args.steps,
        batch=args.batch,
        crop_px=args.crop_px,
        gsd_cm=args.gsd,
        threads=args.threads,
    )
    rows = {name: run_trial(name, args.data, args.out, base_settings) for name in args.trials}
    dataset, columns = read_dataset(args.data), {**ACCURACY_COLUMNS, **SIZE_COLUMNS}
    for backend in args.latency:
        columns[f"CPU ms, {backend}"] = f"{{{backend}:.0f}}"
        for name, row in rows.items():
            row[backend] = measure_cpu_ms(args.out / name / "model.onnx", backend, dataset)
    print(f"{args.steps} steps of {args.batch} crops of {args.crop_px} px for each stage.")
    print_table("Model", {**columns, "Paper": "{paper}"}, list(rows.values()))
    for name in filter(rows.__contains__, CONDITION_TRIALS):
        directory = args.out / name
        scores = load_or_compute(
            directory / "conditions.json",
            lambda directory=directory: list(score_conditions(directory / "model.onnx", dataset)),
        )
        print_table(
            name, {**ACCURACY_COLUMNS, "Precision": "{precision:.3f}", "Paper": "{paper}"}, scores
        )


if __name__ == "__main__":
    main()
