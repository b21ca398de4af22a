"""The stated limits. A record past one is rejected."""

RECORD_BYTES = 262_144
FILE_ITEM_BYTES = 16 << 20  # a line, row or item as a vendor wrote it, which may be a page of many posts
POSTS_A_PAGE = 100_000
NESTING = 32
TEXT_CHARACTERS = 32_768
ID_CHARACTERS = 512
SYMBOLS_A_POST = 64
MENTIONS_A_POST = 256
NUMERALS_A_POST = 128
ANNOTATION_BYTES = 900_000  # under Kafka's default largest message
SYMBOLS_A_DAY = 20_000
PRICED_SYMBOLS = 10_000
CLOCK_SKEW_SECONDS = 300
