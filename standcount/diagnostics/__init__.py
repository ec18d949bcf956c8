"""Diagnostic bundles: collection on the aircraft, and replay on any computer."""
