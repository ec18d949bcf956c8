"""The `prune` command: evaluate a model, prune and fine-tune it, and evaluate it again."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Any

from standcount.edge.errors import StandcountError
from standcount.training.network import count_parameters
from standcount.training.pruning.prune import get_fine_tuning_settings, remove_channels
from standcount.training.pruning.settings import PruneSettings
from standcount.training.run import start_run, tune_thresholds
from standcount.training.settings import TrainSettings


def prune_model(
    data_path: Path, out: Path, training: TrainSettings, settings: PruneSettings
) -> dict[str, Any]:
    """Prune the checkpoint `training.start_from`, and write the results to `out`."""
    with closing(start_run(Path(data_path), Path(out), training)) as run:
        checkpoint, provenance = run.checkpoint, run.checkpoint.info.provenance
        if not training.resume:
            metrics = tune_thresholds(checkpoint, run.dataset)
            before = {key: metrics[key] for key in ("ap50", "centre_f1", "count_error")}
            before["parameters"] = count_parameters(checkpoint.network)
            remove_channels(checkpoint, run.batches, training, settings)
            provenance["pruning"]["before"] = before
        elif "pruning" not in provenance:
            remedy = "Leave out --resume, and choose another --out."
            raise StandcountError(out, "the checkpoint is not from a pruning run", remedy)
        run.settings = get_fine_tuning_settings(checkpoint, training)
        run.fit_model()
        return {**run.finish_run(), "pruning": provenance["pruning"]}


def format_pruning_summary(result: dict[str, Any]) -> str:
    pruning, before = result["pruning"], result["pruning"]["before"]
    lines = [
        f"Parameters {before['parameters']:,} -> {result['parameters']:,} "
        f"({pruning['parameters_removed']:.0%} fewer; {pruning['flops_removed']:.0%} fewer FLOPs)"
    ]
    for key, name in (("ap50", "AP50"), ("centre_f1", "Centre F1")):
        if before[key] is not None and result[key] is not None:
            lines.append(f"{name} {before[key]:.3f} -> {result[key]:.3f}")
    return "\n".join(lines)
