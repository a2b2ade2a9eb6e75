"""A bar chart of speed against DuckDB, as SVG."""

from html import escape
from typing import NamedTuple

WIDTH, TOP, ROW, BAR = 760, 84, 36, 22
LEFT, LONGEST = 128, 400
INK, FAINT, FASTER, SLOWER = "#1f2933", "#66727f", "#1f78b4", "#c8553d"


class Bar(NamedTuple):
    """A step's seconds."""

    step: str
    keyberg: float
    duckdb: float

    @property
    def ratio(self) -> float:
        """Above 1 where keyberg is faster."""
        return self.duckdb / self.keyberg


def duration(seconds: float) -> str:
    """Such as `52 ms` or `4.2 s`."""
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def text(x: float, y: float, words: str, style: str = "", colour: str = INK) -> str:
    """A label."""
    return f'<text x="{x:.1f}" y="{y}" fill="{colour}" {style}>{escape(words)}</text>'


def draw(title: str, bars: list[Bar]) -> str:
    """Bars on a linear scale from zero, on a white card that also suits dark pages."""
    unit = LONGEST / max(1, *(bar.ratio for bar in bars))
    bottom, parity, right = TOP + ROW * len(bars), LEFT + unit, 'text-anchor="end"'
    shapes = [
        f'<rect x="0.5" y="0.5" width="{WIDTH - 1}" height="{bottom + 35}" rx="8" fill="#fff" stroke="#d9dee3"/>',
        text(24, 34, "keyberg's speed, as a multiple of DuckDB's", 'font-size="18" font-weight="600"'),
        text(24, 56, f"{title}; against DuckDB's fastest form of each step", colour=FAINT),
    ]
    for at, bar in enumerate(bars):
        y, length, colour = TOP + ROW * at, bar.ratio * unit, FASTER if bar.ratio >= 1 else SLOWER
        shapes += [
            text(LEFT - 12, y + 16, bar.step, right),
            f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="{BAR}" rx="3" fill="{colour}"/>',
            text(max(LEFT + length, parity) + 8, y + 16, f"{bar.ratio:.1f}×", 'font-weight="600"'),
            text(WIDTH - 24, y + 16, f"{duration(bar.keyberg)} vs {duration(bar.duckdb)}", right, FAINT),
        ]
    shapes += [
        f'<path d="M{parity:.1f} {TOP - 8}V{bottom}" stroke="{INK}" stroke-dasharray="3 3"/>',
        text(parity, bottom + 18, "DuckDB", 'text-anchor="middle"', FAINT),
    ]
    size = f'width="{WIDTH}" height="{bottom + 36}" viewBox="0 0 {WIDTH} {bottom + 36}"'
    font = 'font-family="system-ui, Helvetica, Arial, sans-serif" font-size="14"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', *shapes, "</svg>\n"])
