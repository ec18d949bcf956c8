"""The Kalman filter that estimates telemetry errors from registrations."""
