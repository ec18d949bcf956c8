"""The fault scenarios of docs/faults.md, which run the real daemon in its own process."""
