"""The built-in encoder: hub models and a trained adapter."""
