"""Lens, mount, latency and INT8 calibration."""

# A second copy under the directory's name would define distinct classes and exceptions.
if __name__ != "standcount.calibration":
    raise ImportError("import standcount.calibration, not calibration")
