"""The counting pipeline: source frames, inference, a plant mapper and record sinks."""
