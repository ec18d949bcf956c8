"""Tests of the installer under a temporary root, with system commands replaced by stubs."""

import shutil
import subprocess
from pathlib import Path

import pytest

from standcount.edge.config import load_config

SYSTEMD = Path(__file__).parents[2] / "systemd"
REAL_COMMANDS = "cat chmod cp dirname grep install ln ls mkdir mktemp rm sed touch"
# Each stub logs its command line, and then runs this script.
STUBS = {
    "apt-cache": 'cat "$STANDCOUNT_ROOT/aravis-packaged"',
    "apt-get": 'touch "$STANDCOUNT_ROOT/${*: -1}"',
    "dpkg-query": '[ -e "$STANDCOUNT_ROOT/${*: -1}" ] && echo installed || echo absent',
    "getent": '[ -e "$STANDCOUNT_ROOT/$2" ]',
    "id": 'echo "$USER_ID"',
    "useradd": 'touch "$STANDCOUNT_ROOT/${*: -1}"',
    "pip": 'for word; do [ ! -d "$word" ] || ls "$word" >"$STANDCOUNT_ROOT/installed"; done',
    "python3": """case "$*" in
        "-m venv"*) mkdir -p "$4/bin"; cp "$STANDCOUNT_ROOT"/bin/{pip,meson} "$4/bin" ;;
        *Aravis*) [ -e "$STANDCOUNT_ROOT/gir1.2-aravis-0.8" ] ;;
        *tensorrt*) for package in python3-libnvinfer nvidia-l4t-dla-compiler; do
            [ ! -e "$STANDCOUNT_ROOT/$package" ] || continue
            echo "ImportError: ${package/*dla*/libnvdla_compiler.so}" >&2; exit 1
        done ;;
        *numpy*) false ;;
    esac""",
    "meson": 'touch "$STANDCOUNT_ROOT/gir1.2-aravis-0.8"',
    **dict.fromkeys(("chown", "git", "ldconfig", "nvcc", "runuser", "systemctl"), ""),
    **dict.fromkeys(("systemd-tmpfiles", "udevadm", "usermod"), ""),
}


@pytest.fixture
def root(tmp_path):
    for directory in ("bin", "etc", "usr/bin"):
        (tmp_path / directory).mkdir(parents=True)
    for name in REAL_COMMANDS.split():
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    for name, body in STUBS.items():
        file = tmp_path / ("usr/bin" if name == "python3" else "bin") / name
        file.write_text(f'#!/bin/bash\necho {name} "$@" >>"$STANDCOUNT_ROOT/log"\n{body}\n')
        file.chmod(0o755)
    return tmp_path


def run_installer(root, user_id="0"):
    """Run install.sh; return the completed process and the log of stubbed commands."""
    (root / "log").write_text("")
    environment = {"PATH": str(root / "bin"), "STANDCOUNT_ROOT": str(root), "TMPDIR": str(root)}
    environment.update(USER_ID=user_id, SUDO_USER="pilot")
    process = subprocess.run(
        [SYSTEMD / "install.sh"], env=environment, capture_output=True, text=True
    )
    return process, (root / "log").read_text()


def simulate_jetpack(root, release):
    (root / "etc/nv_tegra_release").write_text(f"# R{release} (release), REVISION: 4.1\n")
    if aravis_version := {36: "0.8.20", 39: "0.8.30"}.get(release):
        (root / "aravis-packaged").write_text(f"Version: {aravis_version}-1\n")
    if release != 36:
        (root / "nvidia-l4t-dla-compiler").touch()


@pytest.mark.parametrize(("release", "port"), [(35, "ttyTHS0"), (36, "ttyTHS1"), (39, "ttyTHS1")])
def test_jetson_install_is_complete_without_pip_tensorrt(root, release, port):
    simulate_jetpack(root, release)
    process, log = run_installer(root)
    assert process.returncode == 0, process.stderr
    config = load_config(root / "etc/standcount/standcount.toml")
    assert (config.camera.source, config.link.mavlink) == ("aravis:", f"/dev/{port},921600")
    assert "venv --system-site-packages" in log
    assert "pycuda numpy<2" in log
    assert not [line for line in log.splitlines() if line.startswith("pip") and "tensorrt" in line]
    assert ("meson install" in log) == (release < 39)
    assert ("nvidia-l4t-dla-compiler" in log) == (release == 36)
    assert "nvidia-jetpack" not in log
    assert {"edge", "export", "pyproject.toml"} <= set((root / "installed").read_text().split())
    assert "usermod --append --groups standcount,video,dialout pilot" in log
    assert "standcount engine --config" in log
    assert "systemctl enable" not in log  # the config names no lens yet
    for file in ("systemd/system/standcount.service", "udev/rules.d/70-standcount.rules"):
        assert (root / "etc" / file).read_text() == (SYSTEMD / Path(file).name).read_text()


def test_reinstall_keeps_config_and_flights_and_skips_slow_steps(root):
    simulate_jetpack(root, 35)
    run_installer(root)
    user_files = [root / "etc/standcount/standcount.toml", root / "var/lib/standcount/flight"]
    for file in user_files:
        file.write_text("mine")
    process, log = run_installer(root)
    assert process.returncode == 0, process.stderr
    assert [file.read_text() for file in user_files] == ["mine", "mine"]
    assert not [token for token in ("apt-get", "useradd", "meson", "-m venv") if token in log]
    assert "systemctl try-restart" in log


def test_service_gets_mvs_environment(root):
    simulate_jetpack(root, 36)
    (root / "opt/MVS/lib/aarch64").mkdir(parents=True)
    assert run_installer(root)[0].returncode == 0
    drop_in = (root / "etc/systemd/system/standcount.service.d/mvs.conf").read_text()
    assert "MVCAM_COMMON_RUNENV=/opt/MVS/lib\n" in drop_in
    assert "LD_LIBRARY_PATH=/usr/lib/aarch64-linux-gnu:/opt/MVS/lib/aarch64\n" in drop_in


def test_install_stops_if_tensorrt_cannot_be_imported(root):
    simulate_jetpack(root, 36)
    (root / "bin/apt-get").write_text("#!/bin/bash\n")
    process, log = run_installer(root)
    assert (process.returncode, "ImportError" in process.stderr, "pip" in log) == (1, True, False)


def test_non_jetson_install_omits_cuda(root):
    process, log = run_installer(root)
    assert process.returncode == 0, process.stderr
    assert not [token for token in ("pycuda", "jetpack", "standcount engine") if token in log]


def test_install_without_root_changes_nothing(root):
    process, log = run_installer(root, user_id="1000")
    assert (process.returncode, process.stderr, log) == (1, "Run this with sudo.\n", "id -u\n")
