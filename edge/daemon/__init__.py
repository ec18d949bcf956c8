"""The daemon: frames and poses in, a flight log and MAVLink reports out."""
