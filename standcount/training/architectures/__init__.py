"""The backbones and necks of the published methods, for the shared head."""
