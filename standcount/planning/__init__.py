"""Flight planning: a field boundary in, mission files out. Nothing here connects to a vehicle."""
