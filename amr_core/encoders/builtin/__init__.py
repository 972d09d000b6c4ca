"""The built-in encoder: frozen hub models and a trained adapter."""
