"""Networks, data sets, loss, metrics, pruning and distillation."""
