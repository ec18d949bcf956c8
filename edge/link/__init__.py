"""The MAVLink link: telemetry in, counts and geotags out, and the camera protocol."""
