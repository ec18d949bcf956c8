"""Scenarios by their documented names. Each takes a strip, and `full` for the long variant."""

from tests.support.faults import crashes, endurance, outages

SCENARIOS = {
    "sigkill": crashes.run_sigkill,
    "restart": crashes.run_restart,
    "disk": outages.run_disk_failure,
    "camera_unplugged": outages.run_camera_unplugged,
    "camera_frozen": outages.run_camera_frozen,
    "serial_lost": outages.run_serial_lost,
    "gps_lost": outages.run_gps_lost,
    "backend": crashes.run_backend_failure,
    "noise": outages.run_link_noise,
    "long_flight": endurance.run_long_flight,
    "start_up": crashes.run_start_up,
}
