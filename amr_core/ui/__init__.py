"""The page and its timeline."""
