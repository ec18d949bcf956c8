"""Train the shipped model."""

from __future__ import annotations

import argparse
import dataclasses
import json
from pathlib import Path

from standcount.training.shipped.recipe import SETTINGS, train_shipped

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m standcount.training.shipped", description=__doc__)
    parser.add_argument("data", type=Path, help="holds the data sets that the model card lists")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--from", dest="start_from", help="a pruned checkpoint to fine-tune")
    parser.add_argument("--steps", type=int, default=SETTINGS.steps, help="for each stage")
    parser.add_argument("--batch", type=int, default=SETTINGS.batch)
    parser.add_argument("--seed", type=int, default=SETTINGS.seed)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--resume", action="store_true")
    options = vars(parser.parse_args())
    root, out = options.pop("data"), options.pop("out")
    print(json.dumps(train_shipped(root, out, dataclasses.replace(SETTINGS, **options))))
