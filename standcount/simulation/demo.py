"""A simulated aircraft for the real daemon: a camera, and an autopilot on a loopback socket."""

from __future__ import annotations

import threading
from functools import partial
from typing import Callable, Iterator

from standcount.edge.frame import Frame
from standcount.edge.link.transports import UdpTransport
from standcount.simulation.autopilot import Autopilot, Vehicle
from standcount.simulation.flight import FlightPlan, SimulatedFlight

DEMO_PLAN = FlightPlan(size_wh=(1536, 1024), length_m=9.0, passes=3, speed_m_s=3.0, fps=5.0)
SEEDS_PER_HA = 1e4 / (0.38 * 0.08)  # matches the default spacing of `paint_field`
_LEAD_S = 2.0  # time for the daemon to detect the autopilot and raise its stream rates


class SimulatedAircraft:
    """A live camera whose real-time flight starts when the first frame is requested."""

    is_live = True

    def __init__(self, flight: SimulatedFlight, on_text: Callable[[str], None]) -> None:
        """Call `on_text` with the text of each STATUSTEXT message that the daemon sends."""
        self._on_text = on_text
        self.flight, self.size_wh, self.dropped_count = flight, flight.plan.size_wh, 0
        self.autopilot: Autopilot | None = None
        self._transport = UdpTransport(("127.0.0.1", 0), is_server=True)
        self.address = f"udpout:127.0.0.1:{self._transport.port}"  # for the daemon's link
        self._closed = threading.Event()

    def read_frames(self) -> Iterator[Frame | None]:
        self.autopilot = autopilot = Autopilot(
            Vehicle(self.flight.get_reported_pose), self._transport, _LEAD_S
        )
        reported_count = 0
        for index, frame_time_s in enumerate(self.flight.frame_times.tolist()):
            while (wait_s := frame_time_s - autopilot.time_s) > 0:
                if self._closed.wait(min(wait_s, 0.25)):
                    return
                yield None
            timestamp = autopilot.zero_time + frame_time_s
            yield Frame(f"{index:06d}", timestamp, partial(self.flight.render, frame_time_s))
            messages = autopilot.get_messages("STATUSTEXT")
            for message in messages[reported_count:]:
                self._on_text(message.text)
            reported_count = len(messages)

    def limit_exposure(self, speed_m_s: float, gsd_cm: float) -> None:
        """Do nothing: rendered images have no motion blur."""

    def close(self) -> None:
        self._closed.set()

    def stop_autopilot(self) -> None:
        """Stop the autopilot. Call it after the daemon has sent its final messages."""
        if self.autopilot is None:
            self._transport.close()
        else:
            self.autopilot.close()
