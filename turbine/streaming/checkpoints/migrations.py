"""Converts the parts of a checkpoint in an earlier format to the current format."""

import msgspec

from turbine.streaming.checkpoints.parts import encode_effects
from turbine.windowing.progress import StoredProgress
from turbine.windowing.stored import WindowHeader
from turbine.windowing.times import MIN_TIME
from turbine.windowing.watermark import InputId, StoredWatermark


def from_format_1(parts: dict[str, bytes]) -> dict[str, bytes]:
    """Convert from format 1, which had no early results and only each partition's newest time."""
    header = msgspec.json.decode(parts["header"])
    if header["source"] == "kafka":
        header["position"] = {"offsets": header["position"]}
    for name, old in header["windows"].items():
        newest, depth = old["newest"], old["depth"]
        # Format 1 credited rows from callbacks to every partition, so a fed window gets no inputs.
        inputs: list[tuple[InputId, StoredProgress]] = [
            ((int(p),), StoredProgress(rows=1, recent=[time]))
            for p, time in newest.items()
            if not depth
        ]
        # Format 1 accepted a time up to an hour ahead of the clock, unless the window allowed more.
        latest_clock = max(newest.values(), default=MIN_TIME) - 3_600_000
        watermark = StoredWatermark(old["watermark"], inputs, latest_clock)
        header["windows"][name] = WindowHeader(
            old["definition"], None, watermark, old["arrivals"], depth, f"window:{name}" in parts
        )
    return parts | {"header": msgspec.json.encode(header), "effects": encode_effects([])}
