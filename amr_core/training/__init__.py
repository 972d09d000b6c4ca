"""Everything that makes weights. Search never imports this package."""
