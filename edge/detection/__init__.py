"""Plant detection: tiling, decoding and suppression."""
