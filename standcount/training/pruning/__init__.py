"""Structured channel pruning: dependency analysis, channel selection and fine-tuning."""
