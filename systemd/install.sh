#!/bin/bash
# Installs Standcount as a service on a Jetson, or another Debian or Ubuntu computer:
#
#     sudo systemd/install.sh
#
# Run it again to upgrade. It keeps your config and your flights.
set -euo pipefail

script_directory=$(cd "$(dirname "$0")" && pwd)
root=${STANDCOUNT_ROOT:-} # the tests install under a temporary directory
venv=$root/opt/standcount
config=$root/etc/standcount/standcount.toml
python=$root/usr/bin/python3 # JetPack's bindings are for this one, not for conda's or pyenv's
aravis_release=0.8.35
export PATH=$PATH:$root/usr/local/cuda/bin DEBIAN_FRONTEND=noninteractive

print_step() { printf '\n== %s\n' "$*"; }
is_jetson() { [ -e "$root/etc/nv_tegra_release" ]; }
try_python() { "$python" -c "$1" 2>/dev/null; }

apt_install() {
    local states
    states=$(dpkg-query --show --showformat='${db:Status-Status}\n' "$@" 2>&1 || true)
    grep -qvx installed <<<"$states" || return 0
    apt-get update
    apt-get install --yes --no-install-recommends "$@"
}

install_packages() {
    print_step "System packages"
    apt_install build-essential python3-dev python3-gi python3-numpy python3-venv
    is_jetson || return 0
    # Only the missing parts: all of nvidia-jetpack may not fit on a 16 GB module.
    try_python "import cv2" || apt_install nvidia-opencv nvidia-opencv-dev
    command -v nvcc >/dev/null || apt_install nvidia-cuda-dev # to compile pycuda
    try_python "import tensorrt" || apt_install nvidia-tensorrt python3-libnvinfer
    if [[ $("$python" -c "import tensorrt" 2>&1) == *libnvdla_compiler* ]]; then
        apt_install nvidia-l4t-dla-compiler # some JetPack 6 images omit it
        ldconfig
    fi
    "$python" -c "import cv2, tensorrt" # on failure, stop with Python's message
}

install_aravis() {
    # A Jetson needs asynchronous USB for its frame rate, and that mode can hang before 0.8.28.
    local min_micro=0 packaged_micro
    ! is_jetson || min_micro=28
    try_python "import ctypes, gi; gi.require_version('Aravis', '0.8')
assert not $min_micro or ctypes.CDLL('libaravis-0.8.so.0').arv_get_micro_version() >= $min_micro" && return
    packaged_micro=$(apt-cache show --no-all-versions gir1.2-aravis-0.8 2>/dev/null |
        sed -n 's/^Version: 0\.8\.\([0-9]*\).*/\1/p' || true)
    if [ "${packaged_micro:--1}" -ge "$min_micro" ]; then
        apt_install gir1.2-aravis-0.8
        return
    fi
    print_step "Building Aravis $aravis_release, since the packaged release is too old"
    apt_install git gettext gobject-introspection libgirepository1.0-dev libglib2.0-dev \
        libusb-1.0-0-dev libxml2-dev ninja-build pkg-config zlib1g-dev
    "$venv/bin/pip" install meson
    git clone --depth 1 --branch "$aravis_release" https://github.com/AravisProject/aravis "$temp_directory/aravis"
    # Under /usr, because PyGObject does not look in /usr/local.
    "$venv/bin/meson" setup "$temp_directory/aravis/build" "$temp_directory/aravis" --prefix=/usr --buildtype=release \
        --auto-features=disabled -Dusb=enabled -Dintrospection=enabled -Dtests=false
    "$venv/bin/meson" install -C "$temp_directory/aravis/build"
    ldconfig
}

install_standcount() {
    print_step "Standcount, in $venv"
    # The system's packages must be visible: TensorRT, OpenCV and PyGObject are JetPack's.
    [ -x "$venv/bin/pip" ] || "$python" -m venv --system-site-packages "$venv"
    "$venv/bin/pip" install --upgrade pip
    local packages=()
    if is_jetson; then
        packages+=(pycuda)
        # JetPack's OpenCV is built for the system's numpy, and fails to load beside numpy 2.
        try_python "import numpy; assert numpy.__version__ >= '2'" || packages+=("numpy<2")
    fi
    [ ! -d "$root/opt/MVS" ] || packages+=(harvesters)
    # From a copy, so that no file in the checkout becomes owned by root.
    mkdir "$temp_directory/source"
    cp "$script_directory"/../{pyproject.toml,README.md,LICENSE} "$temp_directory/source"
    for package in "$script_directory"/../*/__init__.py; do
        cp -r "$(dirname "$package")" "$temp_directory/source"
    done
    # Some projects' newest release has no wheel for Python 3.8, and is slow to compile.
    "$venv/bin/pip" install --prefer-binary "$temp_directory/source" "${packages[@]}"
    mkdir -p "$root/usr/local/bin"
    ln -sfn "$venv/bin/standcount" "$root/usr/local/bin/standcount"
}

add_user() {
    print_step "The standcount user"
    getent passwd standcount >/dev/null ||
        useradd --system --user-group --home-dir /var/lib/standcount --shell /usr/sbin/nologin standcount
    local groups=standcount,video,dialout
    ! getent group render >/dev/null || groups+=,render
    usermod --append --groups "$groups" standcount
    # So that the operator can run doctor, build engines and copy flights.
    [ "${SUDO_USER:-root}" = root ] || usermod --append --groups "$groups" "$SUDO_USER"
    for directory in "$root/var/lib/standcount" "$root/var/cache/standcount"; do
        install -d -m 2775 "$directory"
        chown standcount:standcount "$directory"
    done
}

install_files() {
    print_step "The service, udev rules and USB memory"
    install -D -m 644 -t "$root/etc/systemd/system" "$script_directory/standcount.service"
    install -D -m 644 -t "$root/etc/udev/rules.d" "$script_directory/70-standcount.rules"
    install -D -m 644 -t "$root/etc/tmpfiles.d" "$script_directory/standcount-usbfs.conf"
    if [ ! -e "$config" ]; then
        install -D -m 644 "$script_directory/standcount.toml" "$config"
        # After JetPack 5 (L4T R35), the header's UART has another name.
        if is_jetson && ! grep -q '^# R3[45] ' "$root/etc/nv_tegra_release"; then
            sed -i '/^mavlink/s/ttyTHS0/ttyTHS1/' "$config"
        fi
    fi
    systemd-tmpfiles --create standcount-usbfs.conf
    udevadm control --reload
    udevadm trigger --subsystem-match=usb --subsystem-match=tty
    if systemctl cat nvgetty.service >/dev/null 2>&1; then
        systemctl disable --now nvgetty.service # it holds the header's UART as a console
    fi
    install_mvs_environment
    # The unit is not enabled here: it cannot run until the config names a lens.
    systemctl daemon-reload
}

# MVS sets these variables for login shells only.
install_mvs_environment() {
    local drop_in=$root/etc/systemd/system/standcount.service.d/mvs.conf machine=x86_64 subdirectory=64
    rm -f "$drop_in"
    [ -d "$root/opt/MVS" ] || return 0
    [ ! -d "$root/opt/MVS/lib/aarch64" ] || machine=aarch64 subdirectory=aarch64
    mkdir -p "$(dirname "$drop_in")"
    cat >"$drop_in" <<END
[Service]
Environment=MVCAM_SDK_PATH=/opt/MVS MVCAM_COMMON_RUNENV=/opt/MVS/lib
# The system's directory is first, so that MVS's copies of libraries do not replace its own.
Environment=LD_LIBRARY_PATH=/usr/lib/$machine-linux-gnu:/opt/MVS/lib/$subdirectory
END
}

if [ "$(id -u)" != 0 ]; then
    echo "Run this with sudo." >&2
    exit 1
fi
umask 022
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT

install_packages
install_standcount
install_aravis
add_user
install_files
if is_jetson; then
    print_step "The TensorRT engine"
    runuser -u standcount -- "$venv/bin/standcount" engine --config "$config"
fi
systemctl try-restart standcount.service

print_step "Installed"
cat <<END
1. Name your lens and serial port in $config
2. Log in again, for your new groups, and run: standcount doctor
3. sudo systemctl enable --now standcount    (starts it now, and at each boot)
END
