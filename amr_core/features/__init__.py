"""Frame features: computing them, and keeping them in the cache and the index."""
