"""What is refused as too large. Each limit lies well above what people bring."""

QUERY_CHARACTERS = 500
WORDINGS = 16
MEMBERS = 256
EXAMPLES = 200  # of one query, those of what it is not included
EXAMPLE_SECONDS = 600
VOCABULARY = 2000  # sounds
