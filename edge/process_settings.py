"""Process-wide settings. The command line applies them; importing the library does not."""

from __future__ import annotations

import contextlib
import ctypes
import platform
import sys
from pathlib import Path

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
JETSON_RELEASE_FILE = Path("/etc/nv_tegra_release")


def configure_process(command: str) -> None:
    """Apply the settings that `command` needs."""
    preload_tls_libraries()
    if command in ("run", "demo", "bench"):
        tune_process()


def preload_tls_libraries() -> None:
    """On a Jetson, load the libraries that need static thread-local storage.

    JetPack 5's glibc gives that storage to earlier libraries, and NVIDIA's GStreamer plug-ins
    then fail to load. Call this before importing numpy, OpenCV or TensorRT.
    """
    if JETSON_RELEASE_FILE.exists():
        for name in ("libGLdispatch.so.0", "libgomp.so.1"):
            with contextlib.suppress(OSError):  # a headless image may lack it
                ctypes.CDLL(name)


def tune_process() -> None:
    """Tune the interpreter and the allocator for passing 19 MB frames between threads."""
    # By default, a thread that is ready to start the next tile waits up to 5 ms for the GIL.
    sys.setswitchinterval(0.0005)
    # By default, each thread's arena retains freed frames, or the kernel zeroes new ones.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 1)
        mallopt(_MMAP_THRESHOLD, 32 << 20)
        mallopt(_TRIM_THRESHOLD, 128 << 20)
