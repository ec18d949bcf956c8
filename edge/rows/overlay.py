"""Draws the rows and the navigation line on images, and writes them as JPEG or MP4."""

from __future__ import annotations

import os
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Callable, Iterator

import cv2
import numpy as np

from standcount.edge.errors import StandcountError
from standcount.edge.output_directory import stage_output_file
from standcount.edge.rows.navigation import Guidance

_ROW_BGR, _LINE_BGR, _WARNING_BGR = (255, 255, 0), (255, 0, 255), (0, 140, 255)
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.9
# Marks a file that a later run may replace. It is an MP4 `free` box; JPEG decoders ignore trailers.
_TRAILER = b"\0\0\0\x17freestandcount rows"
_WRITE_REMEDY = "Check the free space and permissions of the --overlay directory."


def format_guidance(guidance: Guidance) -> str:
    if guidance.line is None:
        return "no line"
    offset_cm = guidance.offset_cm
    offset = f"{guidance.offset_rows:+.2f} rows" if offset_cm is None else f"{offset_cm:+.1f} cm"
    text = f"offset {offset}, heading {guidance.heading_deg:+.1f} deg"
    return f"{text}, confidence {guidance.confidence:.2f}" + ", curve" * guidance.curve_warning


def draw_overlay(bgr: np.ndarray, guidance: Guidance) -> np.ndarray:
    image, thickness = bgr.copy(), max(1, round(bgr.shape[1] / 400))
    colour = _WARNING_BGR if guidance.curve_warning or guidance.line is None else _LINE_BGR
    lines = [(row, _ROW_BGR) for row in guidance.rows]
    if guidance.line and guidance.tool_xy:
        lines.append((guidance.line, colour))
        cv2.circle(image, [round(each) for each in guidance.tool_xy], 5 * thickness, colour, -1)
    for line, line_colour in lines:
        x_top, y_top, x_bottom, y_bottom = map(round, line)
        cv2.line(image, (x_top, y_top), (x_bottom, y_bottom), line_colour, thickness, cv2.LINE_AA)
    scale = bgr.shape[1] / 1100
    image[: round(40 * scale)] //= 4
    text, origin = format_guidance(guidance), (round(10 * scale), round(28 * scale))
    cv2.putText(image, text, origin, _FONT, scale * _FONT_SCALE, (255,) * 3, 1, cv2.LINE_AA)
    return image


def write_overlay_image(path: Path, bgr: np.ndarray) -> None:
    with _stage_overlay(path) as staged_path:
        staged_path.write_bytes(cv2.imencode(".jpg", bgr)[1].tobytes())


@contextmanager
def open_overlay_video(
    path: Path, frame_rate: float, size_wh: tuple[int, int]
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends a frame. The video is saved even if the block raises."""
    frame_count = 0

    def write_frame(bgr: np.ndarray) -> None:
        nonlocal frame_count
        writer.write(bgr)
        frame_count += 1

    with ExitStack() as stack:
        staged_name = str(stack.enter_context(_stage_overlay(path)).resolve())
        codec = cv2.VideoWriter_fourcc(*"mp4v")  # available in every OpenCV build
        writer = cv2.VideoWriter(staged_name, codec, frame_rate, size_wh)
        if not writer.isOpened():
            raise StandcountError(path, "cannot open the video for writing", _WRITE_REMEDY)
        commit = stack.pop_all()
    try:
        yield write_frame
    finally:
        with commit:
            writer.release()  # VideoWriter reports no write errors, so read the frame count back
            saved_count = max(int(cv2.VideoCapture(staged_name).get(cv2.CAP_PROP_FRAME_COUNT)), 0)
            if saved_count < frame_count:
                cause = f"only {saved_count} of {frame_count} video frames were written"
                raise StandcountError(path, cause, _WRITE_REMEDY)


@contextmanager
def _stage_overlay(path: Path) -> Iterator[Path]:
    try:
        with stage_output_file(path, "rows", _is_overlay) as staged_path:
            yield staged_path
            with staged_path.open("ab") as file:
                file.write(_TRAILER)
    except OSError as error:
        raise StandcountError(path, error.strerror or str(error), _WRITE_REMEDY) from error


def _is_overlay(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - len(_TRAILER), 0))
        return file.read() == _TRAILER
