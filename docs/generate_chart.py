"""Draw the bar chart speed.svg from the headline figures in performance.md."""

import math
import re
from html import escape
from pathlib import Path

PAGE = Path(__file__).with_name("speed.svg")
GREY, GREEN, ORANGE = "#8b8b8b", "#1fa463", "#e8890c"  # these suit a light or a dark page
WIDTH, ROW_HEIGHT, TOP = 760, 24, 50
X_OF_1, PIXELS_PER_DOUBLING = 470, 52  # the axis is logarithmic
LEAST, GREATEST = 0.25, 24  # a bar for a ratio outside these is cut short


def headlines() -> list[tuple[str, float]]:
    """Return the name and the first ratio of each row of the summary table."""
    text = PAGE.with_name("performance.md").read_text("utf-8")
    rows = re.findall(r"^\| \[(.+?)\]\(benchmarks\.md#.+?\) \| \d+ [| ]+([\d.]+)x \|", text, re.M)
    return [(work, float(ratio)) for work, ratio in rows]


def x_of(ratio: float) -> int:
    return round(X_OF_1 + PIXELS_PER_DOUBLING * math.log2(min(max(ratio, LEAST), GREATEST)))


def label(x: int, y: int, text: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def render() -> str:
    bars = headlines()
    bottom = TOP + ROW_HEIGHT * len(bars)
    title = "The fastest peer's time over Turbine's, on equal threads"
    shapes = [label(WIDTH // 2, 16, title, "middle")]
    for ratio in (0.25, 0.5, 1, 2, 4, 8, 16):
        opacity = 1 if ratio == 1 else 0.25
        line = f"M{x_of(ratio)} {TOP - 4}V{bottom}"
        shapes.append(f'<path d="{line}" stroke="{GREY}" stroke-opacity="{opacity}"/>')
        shapes.append(label(x_of(ratio), TOP - 10, f"{ratio}x", "middle"))
    for number, (work, ratio) in enumerate(bars):
        y, (left, right) = TOP + ROW_HEIGHT * number, sorted((X_OF_1, x_of(ratio)))
        size, colour = f'width="{right - left}" height="16"', GREEN if ratio >= 1 else ORANGE
        shapes.append(f'<rect x="{left}" y="{y + 2}" {size} fill="{colour}"/>')
        shapes.append(label(x_of(LEAST) - 14, y + 15, work, "end"))
        shapes.append(label(right + 6, y + 15, f"{ratio:g}x", "start"))
    heading = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 4}" '
        f'viewBox="0 0 {WIDTH} {bottom + 4}" font-family="sans-serif" font-size="13" fill="{GREY}">'
    )
    return "\n".join([heading, *shapes, "</svg>\n"])


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
