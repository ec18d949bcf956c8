"""Crop rows: the weeder's navigation line, and rows of plants seen from above."""
