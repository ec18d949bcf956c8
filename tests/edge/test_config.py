import contextlib
import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from standcount.edge.config import MAX_CONFIG_BYTES, Config, load_config
from standcount.edge.errors import StandcountError
from standcount.edge.lens import Lens

KEYS = [(section, key) for section, keys in Config().to_dict().items() for key in keys]


def load_text(directory, text, encoding="utf-8"):
    (directory / "a.toml").write_bytes(text.encode(encoding))
    return load_config(directory / "a.toml")


def test_config_with_bom_crlf_and_mixed_case_loads(tmp_path):
    text = (
        '[Link]\r\nBaud = 921600.0\r\nmavlink = "udpin:14550"\r\n[camera]\r\nregion = [0,2,64,32]'
    )
    config = load_text(
        tmp_path, text + '\r\n[log]\r\nout = "vols d\'été"\r\nreserve-mb = 5', "utf-8-sig"
    )
    assert (config.link.baud, config.link.mavlink) == (921600, "udpin:14550")
    assert config.camera.region == (0, 2, 64, 32)
    assert (config.log.out, config.log.reserve_mb) == (str(tmp_path / "vols d'été"), 5)


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("[link]\nbuad = 9600", "no key `buad`. Did you mean `baud`"),
        ("[camera]\nbaud = 9600", r"under \[link\]"),
        ("baud = 9600", r"under \[link\]"),
        ("[camra]", "Did you mean `camera`"),
        ('[link]\nbaud = "9600"', "link.baud.*whole number"),
        ("[link]\nbaud = true", "whole number"),
        ("[link]\nbaud = 1\nBAUD = 2", "twice"),
        ("[link]\nbudget_bytes_s = 3", "at least"),
        ("[lens]\nfocal_mm = 8,5", "line 2"),
        ("[lens]\nfocal_mm = 8", "together"),
        ("[mapping]\nlatency_s = nan", "a number"),
        ("[mapping]\nlatency_s = 40", "latency_s.*out of range"),
        ('[mapping]\ngimbal = "false"', "true or false"),
        ('[detector]\nbackend = "cuda"', "tensorrt"),
        ("[camera]\nregion = [1, 2]", "list of 4"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * (MAX_CONFIG_BYTES + 1), "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_config_error_names_cause_and_remedy(tmp_path, text, pattern):
    with pytest.raises(StandcountError, match=rf"a\.toml.*{pattern}"):
        load_text(tmp_path, text)


def test_load_config_accepts_str_and_path_like(tmp_path):
    (tmp_path / "a.toml").write_text("[link]\nbaud = 9600")
    (entry,) = os.scandir(tmp_path)
    for path in (entry, entry.path, Path(entry)):
        assert load_config(path).link.baud == 9600


@pytest.mark.parametrize("path", [3, b"a.toml", {"link": {}}, Config()])
def test_load_config_rejects_other_types(path):
    with pytest.raises(StandcountError, match=f"path must be .* got {type(path).__name__}"):
        load_config(path)


VALUES = [
    "0",
    "-1",
    "1.5",
    "1e400",
    "9" * 400,
    "true",
    '""',
    '"x"',
    '"~x"',
    r'"\u0000"',
    "[]",
    "[[1]]",
]


@settings(deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(KEYS), st.sampled_from([*VALUES, "{a=1}", "2020-01-01"]) | st.text())
def test_any_value_loads_or_raises_standcount_error(tmp_path, key, value):
    with contextlib.suppress(StandcountError):
        assert isinstance(load_text(tmp_path, "[{}]\n{} = {}".format(*key, value)), Config)


def test_region_crops_full_sensor_lens_without_rescaling(tmp_path):
    full = Lens.from_focal(8, 2.4, (3072, 2048))
    full.save(tmp_path / "lens.yaml")
    config = load_text(
        tmp_path, '[lens]\nfile = "lens.yaml"\n[camera]\nregion = [100, 0, 1536, 1024]'
    )
    lens = config.open_lens((1536, 1024))
    assert lens.unproject_pixels([[0, 0]]) == pytest.approx(full.unproject_pixels([[100, 0]]))
    assert lens.focal_px == full.focal_px


def test_every_key_is_documented_in_its_section():
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
    documented = {
        (section, key)
        for section, body in re.findall(r"## `\[(\w+)\]`(.*?)(?=\n## |\Z)", page, re.DOTALL)
        for cell in re.findall(r"^\| (`.*?) \|", body, re.MULTILINE)
        for key in re.findall(r"`(\w+)`", cell)
    }
    assert documented == set(KEYS)


def test_documented_defaults_match_code():
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
    defaults, checked_count = Config().to_dict(), 0
    for section, body in re.findall(r"## `\[(\w+)\]`(.*?)(?=\n## |\Z)", page, re.DOTALL):
        for key, text in re.findall(r'^\| `(\w+)` \| `?([\d.]+|true|false|"\w+")`? \|', body, re.M):
            assert (key, defaults[section][key]) == (key, json.loads(text))
            checked_count += 1
    assert checked_count > 30
