"""Finding, decoding, measuring and cutting audio files."""
