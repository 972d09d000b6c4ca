"""Training the built-in encoder's adapter."""
