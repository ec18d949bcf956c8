import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from standcount.edge.errors import StandcountError
from standcount.ingest.subtitles import Subtitles
from tests.ingest.makers import write_subtitles

POSITION_FIELDS = "[latitude: 48.267010] [longitude: -25.914560] [rel_alt: 12.200 abs_alt: 426.100]"


def load_subtitles(tmp_path, cues, height_m=None):
    return Subtitles(write_subtitles(tmp_path / "a.SRT", cues), height_m)


def test_gimbal_angles_are_read_and_zoomed_frames_are_rejected(tmp_path):
    fields = f"[focal_len: 24.00] [dzoom_ratio: %s], {POSITION_FIELDS}"
    fields += " [gb_yaw: -65.8 gb_pitch: -80 gb_roll: 0]"
    subtitles = load_subtitles(
        tmp_path, [(0, fields % "1.00"), (1, fields % "1.00"), (2, fields % "2.00")]
    )
    pose = subtitles.lookup_pose(0.5).pose
    assert (pose.lat, pose.lon, pose.height_m) == pytest.approx((48.26701, -25.91456, 12.2))
    assert np.degrees([pose.yaw, pose.pitch, pose.roll]) == pytest.approx([-65.8, 10, 0])
    assert subtitles.focal_35mm == 24 and "zoomed" in subtitles.lookup_pose(2).pose_error


def test_older_firmware_without_gimbal_requires_height(tmp_path):
    fields = "[focal_len : 280] [dzoom_ratio: 10000, delta:0],[latitude : %s] [longtitude : %s]"
    cues = [(0, fields % (0.0, 0.0)), (5, fields % (10.5, 20.5) + " [altitude: 300.0]")]
    with pytest.raises(StandcountError, match="--height"):
        load_subtitles(tmp_path, cues)
    subtitles = load_subtitles(tmp_path, cues, height_m=9)
    pose = subtitles.lookup_pose(5).pose
    assert (pose.lon, pose.height_m, pose.yaw_known, subtitles.focal_35mm) == (20.5, 9, False, 28)
    assert subtitles.lookup_pose(0).pose is None and subtitles.lookup_pose(60).pose is None


def test_repeated_positions_are_interpolated_across_antimeridian(tmp_path):
    lons = (np.arange(30) // 6 * 1e-5 + 179.99998 + 180) % 360 - 180
    fields = "[latitude: 1.0] [longitude: %.6f] [rel_alt: 9.0]"
    subtitles = load_subtitles(
        tmp_path, [(index / 30, fields % lon) for index, lon in enumerate(lons)]
    )
    longitudes = [subtitles.lookup_pose(time).pose.lon % 360 for time in (0.1, 0.3, 0.5)]
    assert longitudes == pytest.approx([179.999985, 179.999995, 180.000005], abs=1e-7, rel=0)


@settings(max_examples=50)
@given(
    st.integers(0, 600),
    st.binary(max_size=3) | st.text("0123456789.-:", max_size=12).map(str.encode),
)
def test_corrupt_subtitles_are_read_or_rejected(tmp_path_factory, offset, corrupt_bytes):
    path = tmp_path_factory.getbasetemp() / "fuzzed.srt"
    fields = f"[focal_len: 24.00] {POSITION_FIELDS} [gb_yaw: 1.0 gb_pitch: -90.0 gb_roll: 0.0]"
    data = write_subtitles(path, [(0, fields), (1, fields)]).read_bytes()
    path.write_bytes(data[:offset] + corrupt_bytes + data[offset + 2 :])
    with contextlib.suppress(StandcountError):
        pose, pose_error, _ = Subtitles(path).lookup_pose(0.5)
        assert pose_error or (abs(pose.lat) <= 90 and np.isfinite(pose.height_m + pose.yaw))
