"""Types and geometry that every step shares."""
