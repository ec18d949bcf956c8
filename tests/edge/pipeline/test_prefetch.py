import queue
import threading

import pytest

from standcount.edge.pipeline.prefetch import LiveBuffer, Prefetcher


def test_prefetcher_times_out_then_returns_items_and_error_in_order():
    release = threading.Event()

    def generate_items():
        release.wait(10)
        yield from (1, 2)
        raise OSError("unplugged")

    prefetcher = Prefetcher(generate_items(), 2)
    with pytest.raises(queue.Empty):
        prefetcher.get_item(0.01)
    release.set()
    assert [prefetcher.get_item(), prefetcher.get_item()] == [1, 2]
    with pytest.raises(OSError, match="unplugged"):
        prefetcher.get_item()
    prefetcher.close()


def test_live_buffer_drops_oldest_items_and_does_not_count_heartbeats():
    exhausted = threading.Event()

    def generate_items():
        yield from (None, 1, 2, None, 3, 4, 5)
        exhausted.set()

    buffer = LiveBuffer(generate_items(), 2)
    assert exhausted.wait(10)
    assert (list(buffer), buffer.dropped_count) == ([4, 5], 3)
