import pytest

from standcount.edge.health import Health, read_health

XAVIER = """# < POWER_MODEL ID=id_num NAME=mode_name >
< POWER_MODEL ID=0 NAME=MODE_15W_2CORE >
< POWER_MODEL ID=6 NAME=MODE_20W_2CORE >
< POWER_MODEL ID=8 NAME=MODE_20W_6CORE >
"""
ORIN = "< POWER_MODEL ID=0 NAME=MAXN >\n< POWER_MODEL ID=4 NAME=40W >\n"


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("modes", "current", "best", "expected"),
    [(XAVIER, 6, 8, True), (XAVIER, 8, 8, False), (ORIN, 4, 0, True), (ORIN, 0, 0, False)],
)
def test_best_power_mode_is_identified(tmp_path, modes, current, best, expected):
    status = f"pmode:{current:04d} fmode:fanNull"
    health = read_health(
        write_files(tmp_path, {"etc/nvpmodel.conf": modes, "var/lib/nvpmodel/status": status})
    )
    assert (health.best_power_mode[0], health.is_underpowered) == (best, expected)


@pytest.mark.parametrize(("gpu_c", "warning_count"), [(61.5, 0), (88, 1)])
def test_temperature_ignores_pmic_and_disabled_sensors(tmp_path, gpu_c, warning_count):
    zones = {"GPU-therm": gpu_c * 1000, "PMIC-Die": 100_000, "CV0": -256_000, "CPU": 50_000}
    for index, (name, value) in enumerate(zones.items()):
        zone = tmp_path / f"sys/class/thermal/thermal_zone{index}"
        write_files(zone, {"type": name, "temp": f"{value:.0f}\n"})
    health = read_health(tmp_path)
    assert (health.temperature_c, len(health.list_warnings())) == (gpu_c, warning_count)


def test_missing_sensor_reads_none(tmp_path):
    assert read_health(tmp_path) == Health(None, None, None)
