"""Writers of photos, logs and rasters in the formats of cameras, autopilots and stitchers."""

import csv
import math
import struct
from datetime import datetime, timezone

import cv2
import numpy as np
import rasterio
from PIL import Image

from standcount.counting import CountSettings, count
from standcount.edge.detection.settings import DetectorSettings

DETECTOR_SETTINGS = DetectorSettings(backend="onnxruntime", threads=1)
NAMESPACES = {
    "drone-dji": "http://www.dji.com/drone-dji/1.0/",
    "sensefly": "http://ns.sensefly.com/sensefly/1.0/",
    "Camera": "http://pix4d.com/camera/1.0",
    "drone-parrot": "http://www.parrot.com/drone-parrot/1.0/",
    "drone-skydio": "https://www.skydio.com/drone-skydio/1.0/",
    "crs": "http://ns.adobe.com/camera-raw-settings/1.0/",
    "DLS": "http://micasense.com/DLS/1.0",
}
GPS_EPOCH_UNIX_S, LEAP_S = 315_964_800, 18


def run_count(paths, out, **options):
    return count(paths, out, CountSettings(**{"detector": DETECTOR_SETTINGS, **options}))


def read_csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def make_xmp_packet(values, as_elements=False):
    declared = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items())
    attributes = "" if as_elements else " ".join(f'{k}="{v}"' for k, v in values.items())
    elements = "".join(f"<{k}>{v}</{k}>" for k, v in values.items()) if as_elements else ""
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f"<rdf:Description {declared} {attributes}>{elements}</rdf:Description>"
        "</rdf:RDF></x:xmpmeta>"
    ).encode()


def write_photo(
    path, bgr=None, xmp=None, position=None, time=None, exif=(), gps=(), orientation=1, camera=()
):
    """`camera` is the make and the model. A 2-D `bgr` is written as one band."""
    tags = Image.Exif()
    tags.update(dict(zip((0x010F, 0x0110), camera)))
    tags[0x0112] = orientation
    tags[0x8769] = dict(exif)
    if time is not None:
        timestamp = datetime.fromtimestamp(math.floor(time), timezone.utc)
        tags[0x8769] = {**dict(exif), 0x9003: f"{timestamp:%Y:%m:%d %H:%M:%S}"}
    if position is not None:
        lat, lon = position
        tags[0x8825] = {
            1: "N" if lat >= 0 else "S",
            2: _to_sexagesimal(lat),
            3: "E" if lon >= 0 else "W",
            4: _to_sexagesimal(lon),
            **dict(gps),
        }
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.zeros((300, 400, 3), np.uint8) if bgr is None else bgr
    packet = make_xmp_packet(xmp) if isinstance(xmp, dict) else xmp
    image = Image.fromarray(np.ascontiguousarray(pixels[..., ::-1] if pixels.ndim == 3 else pixels))
    image.save(path, exif=tags, xmp=packet or b"", quality=95)
    return path


def _to_sexagesimal(degrees):
    minutes, seconds = divmod(abs(degrees) * 3600, 60)
    return float(minutes // 60), float(minutes % 60), round(seconds, 6)


def write_raster(path, bgr, gsd_m=0.004, alpha=None, names=(), tags=(), **profile):
    bands = [*bgr.transpose(2, 0, 1)[::-1], *([] if alpha is None else [alpha])]
    defaults = {
        "driver": "GTiff",
        "width": bgr.shape[1],
        "height": bgr.shape[0],
        "count": len(bands),
        "dtype": bgr.dtype.name,
        "crs": "EPSG:32615",
        "transform": rasterio.Affine(gsd_m, 0, 500_000, 0, -gsd_m, 4_500_000),
        "tiled": True,
    }
    with rasterio.open(path, "w", **{**defaults, **profile}) as dataset:
        # Metadata first: a later change moves the TIFF's directory to the end of the file.
        dataset.update_tags(**dict(tags))
        for index, name in enumerate(names, 1):
            dataset.set_band_description(index, name)
        dataset.write(np.array(bands))
    return path


def write_dataflash(path, pose_at, duration_s, unix_s, shutters=(), range_m=None):
    """Write an ArduPilot 4 log that has no GNSS fix for the first second."""
    formats = {
        "ATT": (1, "QccC", "TimeUS,Roll,Pitch,Yaw", "<QhhH"),
        "POS": (2, "QLLff", "TimeUS,Lat,Lng,Alt,RelHomeAlt", "<Qiiff"),
        "GPS": (
            3,
            "QBBIHLLefff",
            "TimeUS,I,Status,GMS,GWk,Lat,Lng,Alt,Spd,GCrs,VZ",
            "<QBBIHiiifff",
        ),
        "CAM": (4, "QB", "TimeUS,I", "<QB"),
        "RFND": (5, "QBCBB", "TimeUS,Instance,Dist,Stat,Orient", "<QBHBB"),
    }
    data = bytearray()
    for name, (kind, format_codes, columns, layout) in formats.items():
        texts = name.encode(), format_codes.encode(), columns.encode()
        data += b"\xa3\x95\x80" + struct.pack(
            "<BB4s16s64s", kind, 3 + struct.calcsize(layout), *texts
        )

    def append_message(name, time_s, *values):
        kind, _, _, layout = formats[name]
        data.extend(
            bytes([0xA3, 0x95, kind]) + struct.pack(layout, round((time_s + 50) * 1e6), *values)
        )

    for time_s in np.arange(-2, duration_s + 1, 0.04).tolist():
        pose = pose_at(time_s)
        roll, pitch, yaw = np.degrees([pose.roll, pose.pitch, pose.yaw]) * 100
        position = round(pose.lat * 1e7), round(pose.lon * 1e7)
        north, east, down = pose.velocity_ned
        week, week_s = divmod(unix_s + time_s + LEAP_S - GPS_EPOCH_UNIX_S, 7 * 86400)
        clock = (1, 0, 0) if time_s < -1 else (3, round(week_s * 1e3), int(week))
        course = math.degrees(math.atan2(east, north))
        append_message("ATT", time_s, round(roll), round(pitch), round(yaw) % 36000)
        append_message("POS", time_s, *position, pose.altitude_m, pose.height_m)
        append_message(
            "GPS", time_s, 0, *clock, *position, 0, math.hypot(north, east), course, down
        )
        if range_m:
            append_message("RFND", time_s, 0, round(range_m * 100), 4, 25)
            append_message("RFND", time_s, 1, 100, 4, 0)  # a forward rangefinder
    for time_s in shutters:
        append_message("CAM", time_s, 0)
    path.write_bytes(data)
    return path


def write_ulog(path, pose_at, duration_s, unix_s, shutters=()):
    from standcount.edge.link.attitude import compute_quaternion

    formats = {
        "vehicle_attitude": ("float[4] q;", "4f"),
        "vehicle_global_position": ("double lat;double lon;float alt;", "ddf"),
        "vehicle_local_position": ("float vx;float vy;float vz;", "3f"),
        "vehicle_gps_position": ("uint64_t time_utc_usec;uint8_t fix_type;", "QB"),
        "home_position": ("float alt;", "f"),
        "camera_capture": ("uint32_t seq;", "I"),
    }
    data = bytearray(b"ULog\x01\x12\x35\x01" + bytes(8))

    def append_record(kind, body):
        data.extend(struct.pack("<Hc", len(body), kind) + body)

    def append_message(name, time_s, *values):
        index, timestamp = list(formats).index(name), round((time_s + 50) * 1e6)
        append_record(b"D", struct.pack("<HQ" + formats[name][1], index, timestamp, *values))

    for name, (fields, _) in formats.items():
        append_record(b"F", f"{name}:uint64_t timestamp;{fields}".encode())
    for index, name in enumerate(formats):
        append_record(b"A", struct.pack("<BH", 0, index) + name.encode())
    append_message("home_position", -2, pose_at(0).altitude_m - pose_at(0).height_m)
    for time_s in np.arange(-2, duration_s + 1, 0.04).tolist():
        pose = pose_at(time_s)
        append_message(
            "vehicle_attitude", time_s, *compute_quaternion(pose.yaw, pose.pitch, pose.roll)
        )
        append_message("vehicle_global_position", time_s, pose.lat, pose.lon, pose.altitude_m)
        append_message("vehicle_local_position", time_s, *pose.velocity_ned)
        fix = (0, 0) if time_s < -1 else (round((unix_s + time_s) * 1e6), 3)
        append_message("vehicle_gps_position", time_s, *fix)
    for index, time_s in enumerate(shutters):
        append_message("camera_capture", time_s, index)
    path.write_bytes(data)
    return path


def write_video(path, images, fps):
    size_wh = images[0].shape[1::-1]
    video = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"HFYU"), fps, size_wh)
    for bgr in images:
        video.write(np.ascontiguousarray(bgr))
    video.release()
    return path


def write_subtitles(path, cues):
    """Write `cues`, pairs of (seconds, fields), in the layout of a Mavic 3."""
    text = ""
    for index, (time, fields) in enumerate(cues, 1):
        timestamp = f"00:{int(time // 60):02d}:{time % 60:06.3f}".replace(".", ",")
        text += f"{index}\r\n{timestamp} --> {timestamp}\r\n"
        text += f'<font size="28">FrameCnt: {index}, DiffTime: 33ms'
        text += f"\r\n2026-05-27 13:14:22.911\r\n[shutter: 1/640.0] {fields} </font>\r\n\r\n"
    path.write_bytes(text.encode())
    return path
