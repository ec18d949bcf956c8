"""From detections and poses to unique plants on the ground."""
