"""Conversions between bytes and text, and the checksums of bytes."""

from tests.functions.case import MIN, Fails, N, a, b, case
from turbine import functions as fn

CASES = [
    case(fn.regex_replace(fn.url_decode(a), "(?:é)", "e"), "str", ["e ", N], a=["é%20", N]),
    case(
        fn.concat(fn.hex(a), fn.bin(a), fn.to_base64(a), fn.url_encode(a), fn.crc32(a), sep=" "),
        "str",
        [
            "FF 11111111 /w== %FF 4278190080",
            "7E20 0111111000100000 fiA= ~%20 3406521935",
            "    0",
            N,
        ],
        a=[b"\xff", b"~ ", b"", N],
    ),
    case(
        fn.concat(fn.hex(a), fn.bin(a), fn.to_base(b, 36, 2), sep=" "),
        "str",
        ["0 0 00", "1A 11010 1Y2P0IJ32E8E7", f"8{0:015} 1{0:063} 0Z", N, Fails("negative")],
        a=[0, 26, MIN, N, 0],
        b=[0, 2**63 - 1, 35, -1, -1],
    ),
    case(
        fn.url_decode(fn.decode(fn.from_base64(fn.decode(fn.unhex(a))))),
        "str",
        ["a", "", N, Fails("hexadecimal"), Fails("not Base64"), Fails("escapes in the text")],
        a=[b"JTYx".hex(), "", N, "0x", b"YQ".hex(), b"JWZm".hex()],
    ),
    case(fn.unbin(a), "binary", [b"\1\1", b"", N, Fails("binary")], a=["100000001", "", N, "2"]),
]
