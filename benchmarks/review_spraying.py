"""Spraying of simulated weed patches and of pasted grass, and read-back totals. Prints JSON."""

from __future__ import annotations

import argparse
import dataclasses
import json
import tempfile
from pathlib import Path

import numpy as np
import rasterio
import shapely
from PIL import Image
from scipy.ndimage import binary_dilation

import standcount
from standcount.edge.mapping.placement import Placement
from standcount.review.agronomy.prescriptions import Prescription, build_prescriptions
from standcount.review.outputs.prescription_files import write_prescription
from standcount.review.plane import Plane
from standcount.review.units import Rates
from tests.review.fields import analyse_paths, write_stand_flight
from tests.support.prescriptions import read_drone_total, read_totals
from tests.support.stand import sample_field_parameters, simulate_stand

SPOT, FOUR_RATES = Rates((150,), "L/ha", 0), Rates((0, 100, 150, 200), "L/ha", 0)
BUFFER_M, GSD_M = 1.0, 0.0029


def score_map(prescription: Prescription, patch: shapely.Geometry) -> dict[str, float]:
    """Return the sprayed fractions of `patch`, and of the ground beyond its buffer."""
    regions = [region for region, rate in zip(prescription.regions, prescription.rates) if rate]
    sprayed, outline = shapely.union_all(regions), prescription.outline
    patch, clean = patch.intersection(outline), outline.difference(patch.buffer(BUFFER_M))
    scores = {"clean": sprayed.intersection(clean).area / clean.area}
    if patch.area:
        scores["patch"] = sprayed.intersection(patch).area / patch.area
    return {name: round(score, 4) for name, score in scores.items()}


def measure_read_back_error(prescription: Prescription, directory: Path) -> float:
    directory.mkdir()
    write_prescription(directory / "spray", prescription, "field")
    totals = [*read_totals(directory / "spray", "L/ha").values()]
    totals.append(read_drone_total(directory / "spray"))
    return round(float(np.abs(np.divide(totals, prescription.to_dict()["total"]) - 1).max()), 4)


def measure_simulated(seed: int, directory: Path) -> dict[str, object]:
    """Add two circles of 2.5 weeds/m² to a field with 0.05 weeds/m²."""
    rng, sowing = np.random.default_rng(seed), sample_field_parameters(seed, (40, 50))
    sowing = dataclasses.replace(sowing, weed_patches=(), weeds_per_m2=0.05, thin_patches=())
    centres = shapely.points(rng.uniform(0.15, 0.85, (2, 2)) * sowing.size_m)
    patch = shapely.union_all(shapely.buffer(centres, rng.uniform(2, 6, 2)))
    weeds = rng.random((round(2.5 * np.prod(sowing.size_m)), 2)) * sowing.size_m
    stand = simulate_stand(sowing)
    weeds = np.concatenate([stand.weeds, weeds[shapely.contains_xy(patch, weeds)]])
    flight = write_stand_flight(directory, dataclasses.replace(stand, weeds=weeds))
    analysis = analyse_paths(flight, spray=SPOT, spray_buffer_m=BUFFER_M)
    plane, results = analysis.field.plane, {}
    patch = shapely.transform(patch, lambda xy: plane.from_lat_lon(sowing.convert_to_lat_lon(xy)))
    for name, rates in (("spot", SPOT), ("four_rates", FOUR_RATES)):
        analysis.settings = dataclasses.replace(analysis.settings, spray=rates)
        (prescription,), _ = build_prescriptions(analysis)
        error = measure_read_back_error(prescription, directory / name)
        results[name] = {**score_map(prescription, patch), "read_back_error": error}
    return {"crop": sowing.crop, **results}


def measure_pasted(photo: Path, grass: Path, is_mosaic: bool, directory: Path) -> dict[str, object]:
    """Paste `grass` between the plants in a tenth of `photo`, and count the result."""
    image = Image.open(photo)
    width, height = image.size
    size, corner = (width // 5, height // 2), (width // 4, height // 4)
    tile = np.asarray(Image.open(grass).convert("RGB"))
    texture = np.pad(tile, ((0, size[1]), (0, size[0]), (0, 0)), "symmetric")[: size[1], : size[0]]
    red, green, blue = np.asarray(image.crop((*corner, *np.add(corner, size).tolist())), float).T
    is_crop = binary_dilation((2 * green - red - blue > 40).T, iterations=round(0.05 / GSD_M))
    image.paste(Image.fromarray(texture), corner, Image.fromarray(~is_crop))
    pixels = shapely.get_coordinates(shapely.box(*corner, *np.add(corner, size)))
    source, mosaic_plane = directory / ("field.tif" if is_mosaic else photo.name), Plane(41, -93.5)
    if is_mosaic:
        east, north = GSD_M / mosaic_plane.metres_per_degree
        transform = rasterio.Affine(east, 0, mosaic_plane.lon, 0, -north, mosaic_plane.lat)
        profile = {"crs": "EPSG:4326", "transform": transform, "dtype": "uint8"}
        with rasterio.open(source, "w", "GTiff", width, height, 3, **profile) as raster:
            raster.write(np.asarray(image).transpose(2, 0, 1))
    else:
        image.save(source, quality=95, exif=image.info["exif"], xmp=image.info.get("xmp"))
    standcount.count([source], directory / "flight")
    analysis = analyse_paths(directory / "flight", spray=SPOT, spray_buffer_m=BUFFER_M)
    if is_mosaic:
        lat_lon = mosaic_plane.to_lat_lon(pixels * (GSD_M, -GSD_M))
    else:
        placement = Placement.from_record(analysis.field.frames[0])
        rays = placement.view.telemetry.lens.unproject_pixels(pixels)
        lat_lon = placement.plane.to_lat_lon(placement.view.to_ground(rays))
    patch = shapely.Polygon(analysis.field.plane.from_lat_lon(lat_lon))
    (prescription,), _ = build_prescriptions(analysis)
    analysis.settings = dataclasses.replace(analysis.settings, spot_threshold_per_m2=1000)
    (green_only,), _ = build_prescriptions(analysis)
    return {
        "green_only": score_map(green_only, patch),
        "statuses": sorted({str(frame.status) for frame in analysis.field.frames}),
        "patch_m2": round(patch.area, 1),
        "map_m2": round(prescription.outline.area, 1),
        **score_map(prescription, patch),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fields", type=int, default=6)
    parser.add_argument("--photos", type=Path, nargs="*", default=[], help="geotagged, weed-free")
    parser.add_argument("--grass", type=Path, help="an image of grass at the photos' scale")
    args = parser.parse_args()
    for seed in range(args.fields):
        with tempfile.TemporaryDirectory() as directory:
            print(json.dumps(measure_simulated(seed, Path(directory))))
    for photo in args.photos:
        for is_mosaic in (False, True):
            with tempfile.TemporaryDirectory() as directory:
                result = measure_pasted(photo, args.grass, is_mosaic, Path(directory))
            print(json.dumps({"photo": photo.name, "mosaic": is_mosaic, **result}))


if __name__ == "__main__":
    main()
