"""The 64-bit words through which Python describes text to native code."""

CHUNK = 64  # rows at a time, so that a word has a bit for each
SPANS_ROOM = 16 * CHUNK + 64  # bytes for the addresses and sizes of a chunk
SLACK = 128  # bytes past its end that a routine may write to a buffer, or read from a literal

# An array of text. Its rows are its entries, or else have 32-bit INDICES into them, and perhaps
# a MEMO with two words for each entry. Its VALIDITY is 0 if no row is null.
FORM, VALUES, DATA, EXTRA, ROWS, VALIDITY, FIRST_BIT = range(7)
INDICES, MEMO = 7, 8

# What VALUES, DATA and EXTRA are in each form.
NARROW = 0  # 32-bit offsets, the bytes, and where those end
WIDE = 1  # the same, with 64-bit offsets
VIEWS = 2  # Arrow's views, a list of buffers, and the number of the last
SPANS = 3  # an address for each entry, and a size for each
FIXED = 4  # the first entry, the size of all, and the step to the next, which is 0 for a constant
BLOBS = 5  # an address or 0 for each entry, and how far past that its bytes and its size are

# Text that is being written. The offsets have 64 bits if it IS_WIDE.
OUT_OFFSETS, OUT_DATA, OUT_VALIDITY, IS_WIDE = range(4)

# A literal to look for: its BYTES, and for each the bits that are IGNORED, so as to fold its case.
SIZE, BYTES, IGNORED, ANCHORS = range(4)
LITERAL_WORDS = 4
AT_START, AT_END = 1, 2

IF_LESS, IF_SAME, IF_MORE, ALWAYS = 1, 2, 4, 7  # flags for the outcomes of a comparison

# A vocabulary: a hash table of 32-bit SLOTS over entries that are laid out as Arrow's text is.
ENTRIES, ENTRY_ROOM, ENTRY_OFFSETS, ENTRY_DATA, DATA_ROOM, SLOTS, SLOT_BITS, SEED = range(8)

# A power of ten is two words: its leading 128 bits, rounded up. These are the exponents.
LEAST_POWER, MOST_POWER = -342, 324
