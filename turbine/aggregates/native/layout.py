"""The 64-bit words through which Python and native code share a group table and its inputs."""

# A table. After its header come the addresses of the first group's key words.
GROUPS, ROUTINES, SEED, OUT_OF_MEMORY = range(4)
SLOTS, SLOT_BITS, GROUP_LIMIT, IS_DIRECT, LEAST_KEY = range(4, 9)  # 32-bit group numbers, from 1
# A word for each key, a second word for each text key, and perhaps one of escapes.
KEY_WORDS, WORDS_IN_USE, STRIDE = range(9, 12)  # the stride is the words in a group's record
TEXT_SLOTS, TEXT_SLOT_BITS, TEXTS, ARENA, ARENA_SIZE, ARENA_ROOM = range(12, 18)
TRAIL = 18  # where to write the places of the next kept rows' groups, or zero
FOLDS = 19  # how many times a kernel has been called on it
BLOB_BYTES, LARGEST_BLOB = range(20, 22)  # the room in all its blobs, and the most that one has had
HEADER_WORDS = 22

# The word of a null key. It is a NaN that no float key has, and lies outside every narrower type.
# A 64-bit key that really has this value sets its bit in an extra word of escapes.
NULL_KEY = 0x7FF9_E377_9B97_F4A7

# The bits of a total that finite floats have overflowed. It is a NaN, so adding to it keeps it,
# and one that no arithmetic makes, so it is not mistaken for the result of a NaN or an infinity.
OVERFLOWED = 0x7FF8_0000_0F10_F10F

# A blob. Its bytes follow its header; they alone are exported.
ROOM, SIZE = range(2)
BLOB_HEADER = 16

# The routines that kernels reach through a table's ROUTINES, and their modules.
MODULES = {
    "find_groups": "groups",
    "encode_text": "texts",
    "offer_text": "texts",
    "add_distinct": "distinct",
    "merge_distinct": "distinct",
    "add_to_sketch": "hyperloglog",
    "merge_sketch": "hyperloglog",
    "add_to_digest": "digest",
    "merge_digest": "digest",
}
(
    FIND_GROUPS,
    ENCODE_TEXT,
    OFFER_TEXT,
    ADD_DISTINCT,
    MERGE_DISTINCT,
    ADD_TO_SKETCH,
    MERGE_SKETCH,
    ADD_TO_DIGEST,
    MERGE_DIGEST,
) = range(len(MODULES))

SKETCH_BITS = 14  # a standard error of 1.04 / sqrt(2**14), or 0.81%
SKETCH_BYTES = 1 << SKETCH_BITS
