"""The flight log: one SQLite file per flight, with its snapshots in a directory beside it."""

from standcount.edge.flightlog.reader import (
    Flight,
    Note,
    StoredSnapshot,
    find_flights,
    open_flight,
    stream_records,
)
from standcount.edge.flightlog.schema import FORMAT_VERSION, LOG_NAME
from standcount.edge.flightlog.writer import FlightWriter

__all__ = [
    "FORMAT_VERSION",
    "LOG_NAME",
    "Flight",
    "FlightWriter",
    "Note",
    "StoredSnapshot",
    "find_flights",
    "open_flight",
    "stream_records",
]
