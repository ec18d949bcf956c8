"""Helpers that simulate a stand, write its flight and review it."""

import dataclasses

import numpy as np

from standcount.review.agronomy.prescriptions import build_prescriptions
from standcount.review.analysis import analyse_flights
from standcount.review.flights import load_flights
from standcount.review.settings import ReviewSettings
from standcount.review.summary import build_summary
from tests.support.stand import (
    FieldParameters,
    plan_footprints,
    simulate_records,
    simulate_stand,
    write_flight,
)

SOYBEAN = FieldParameters(size_m=(11.4, 16.0))
MAIZE = FieldParameters(
    (22.8, 24.0), "maize", row_spacing_m=0.76, seed_spacing_m=0.166, emergence=0.95
)
MARKUP_NAMES = ["=1+1", '<img src=x onerror="window.ran=1">', '</script><b>O\'Neil, "Süd"', "@A1"]


def make_stand(sowing=SOYBEAN, **changes):
    return simulate_stand(dataclasses.replace(sowing, **changes))


def clear_rectangle(stand, x0, y0, x1, y1):
    """Return `stand` without the crop plants in the rectangle."""
    kept = ~((stand.crops >= (x0, y0)) & (stand.crops < (x1, y1))).all(axis=1)
    return dataclasses.replace(stand, crops=stand.crops[kept], row=stand.row[kept])


def write_stand_flight(directory, stand, footprints=None, faults=None, classes=None, metrics=None):
    footprints = (
        plan_footprints((0, 0, *stand.parameters.size_m)) if footprints is None else footprints
    )
    records = simulate_records(stand, np.array(footprints, float), faults)
    return write_flight(directory, records, classes or (stand.parameters.crop, "weed"), metrics)


def analyse_paths(*flights, **settings):
    settings = ReviewSettings(**settings)
    return analyse_flights(load_flights(flights, settings), settings)


def summarise_paths(*flights, **settings):
    """Return the review's summary without writing any file."""
    analysis = analyse_paths(*flights, **settings)
    return build_summary(analysis, *build_prescriptions(analysis))


def get_true_density(stand):
    return 1e4 * len(stand.crops) / np.prod(stand.parameters.size_m)


def has_warning(summary, phrase):
    return any(phrase in warning for warning in summary["warnings"])
