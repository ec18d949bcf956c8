"""Frame-to-frame registration, by plant positions or by image features."""
