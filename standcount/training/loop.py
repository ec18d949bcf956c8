"""The training loop, limited by time or by step count."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Callable

import torch
from torch import Tensor
from tqdm import tqdm

from standcount.edge.errors import StandcountError
from standcount.training.batches import Batch, BatchSource
from standcount.training.checkpoint import Checkpoint, save_checkpoint
from standcount.training.loss import compute_task_losses
from standcount.training.optimiser import Optimiser
from standcount.training.settings import TrainSettings

# Maps the heat logits, the box values and the batch to the loss.
Objective = Callable[[Tensor, Tensor, Batch], Tensor]
_BAR = "training {percentage:3.0f}% |{bar}| {elapsed}<{remaining}{postfix}"
_SAVE_INTERVAL_S = 30
_WARM_UP_FRACTION = 0.03


def select_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def create_autocast(device: torch.device) -> torch.autocast:
    """Use bfloat16 only with hardware support: emulation is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def fit_network(
    checkpoint: Checkpoint,
    batches: BatchSource,
    settings: TrainSettings,
    checkpoint_path: Path | None = None,
    objective: Objective | None = None,
) -> None:
    """Train `checkpoint.network` in place, continuing from `checkpoint.progress`."""
    device = select_device()
    network = checkpoint.network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = Optimiser(network)
    optimiser.load_state(checkpoint.progress.get("optimiser", []))
    step, previous_s = checkpoint.progress.get("step", 0), checkpoint.progress.get("seconds", 0.0)
    started_at = saved_at = time.monotonic()

    def get_elapsed_s() -> float:
        return previous_s + time.monotonic() - started_at

    def get_progress() -> float:
        return step / settings.steps if settings.steps else get_elapsed_s() / 60 / settings.minutes

    with tqdm(total=1.0, initial=min(get_progress(), 1), bar_format=_BAR, mininterval=2) as bar:
        mean_loss = 0.0
        while (progress := get_progress()) < 1:
            batch = batches.sample_batch().to(device)
            with create_autocast(device):
                heat, box = network(batch.images)
            if objective:
                loss = objective(heat, box, batch)
            else:
                loss = compute_task_losses(heat, box, batch, settings.loss).sum()
            if not loss.isfinite():
                raise StandcountError("loss", "training diverged", "Lower --learning-rate.")
            loss.backward()
            schedule = min(progress / _WARM_UP_FRACTION + 0.02, 1.0, 1.3 * (1 - progress))
            optimiser.step(settings.learning_rate * schedule)
            step += 1
            mean_loss += (loss.item() - mean_loss) / min(bar.n * 1e4 + 1, 50)
            bar.set_postfix_str(f"step {step}, loss {mean_loss:.3f}", refresh=False)
            bar.update(progress - bar.n)
            if checkpoint_path and time.monotonic() - saved_at > _SAVE_INTERVAL_S:
                state = optimiser.get_state()
                checkpoint.progress = {"step": step, "seconds": get_elapsed_s(), "optimiser": state}
                save_checkpoint(checkpoint_path, checkpoint)
                saved_at = time.monotonic()
        bar.update(1 - bar.n)
    checkpoint.progress = {"step": step, "seconds": get_elapsed_s()}
    network.cpu().eval()
