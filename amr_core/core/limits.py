"""What is refused as too large. Each limit lies well above what people bring."""

QUERY_CHARACTERS = 500
WORDINGS = 16
MEMBERS = 256
