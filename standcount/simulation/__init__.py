"""Synthetic fields, flights and an autopilot, for the demo, tests and training."""
