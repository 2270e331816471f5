"""Draws a race as an SVG: for each workload, every engine's speed over stock TensorFlow's."""

from __future__ import annotations

import math
from xml.etree import ElementTree

from figures import Figures
from rivals import ENGINES, SUBJECT

WIDTH, LEFT, RIGHT, TOP, BOTTOM, PITCH = 820, 185, 55, 92, 34, 22
INK, FAINT, RULE, BAR = "#1f2328", "#656d76", "#d8dee4", "#f5a65b"
MARKS = (  # A colour and an outline for each rival, in the order of ENGINES.
    ("#57606a", "M-4-4h8v8h-8z"),
    ("#0969da", "M0-5l5 9h-10z"),
    ("#1a7f37", "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0"),
    ("#8250df", "M0-5.5l5.5 5.5l-5.5 5.5l-5.5-5.5z"),
    ("#cf222e", "M0 5l5-9h-10z"),
    ("#1b7c83", "M-2-5h4v3h3v4h-3v3h-4v-3h-3v-4h3z"),
)


class _Drawing:
    def __init__(self, height: int) -> None:
        self.root = ElementTree.Element(
            "svg",
            {"font-family": "Helvetica, Arial, sans-serif", "font-size": "12", "fill": INK},
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {WIDTH} {height}",
            width=str(WIDTH),
            height=str(height),
        )
        self.add("rect", width=WIDTH, height=height, rx=6, fill="white")  # Also on a dark page.

    def add(self, tag: str, text: str | None = None, **attributes: float | str) -> None:
        spelled = {
            name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
            for name, value in attributes.items()
        }
        ElementTree.SubElement(self.root, tag, spelled).text = text

    def mark(self, engine: str, x: float, y: float) -> None:
        colour, outline = MARKS[list(ENGINES).index(engine) % len(MARKS)]
        place = f"translate({x:.1f} {y:.1f})"
        self.add("path", d=outline, fill=colour, stroke="white", stroke_width=0.7, transform=place)


def draw(figures: Figures) -> str:
    speeds = {
        row.name: {
            e: row.stock_ms / ms for e, ms in {**row.rivals, SUBJECT: row.ours.step_ms}.items()
        }
        for row in figures.sound
    }
    most = math.ceil(max(speed for row in speeds.values() for speed in row.values()))
    bottom = TOP + PITCH * len(speeds)
    drawing = _Drawing(bottom + BOTTOM)

    def x_of(speed: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * speed / most

    title = "Speed of a step, relative to stock TensorFlow (longer is faster)"
    drawing.add("text", title, x=16, y=27, font_size=16, font_weight="bold")
    drawing.add("text", figures.machine, x=16, y=46, fill=FAINT)
    drawing.add("rect", x=LEFT, y=TOP - 27, width=22, height=14, fill=BAR)
    drawing.add("text", ENGINES[SUBJECT].title, x=LEFT + 28, y=TOP - 16)
    x = LEFT + 105
    for engine in ENGINES:
        if engine != SUBJECT and any(engine in row for row in speeds.values()):
            drawing.mark(engine, x, TOP - 20)
            drawing.add("text", ENGINES[engine].title, x=x + 10, y=TOP - 16)
            x += 34 + 6.5 * len(ENGINES[engine].title)
    for tick in sorted({1, *range(0, most + 1, math.ceil(most / 10))}):
        x = x_of(tick)
        drawing.add("line", x1=x, x2=x, y1=TOP, y2=bottom, stroke=FAINT if tick == 1 else RULE)
        drawing.add("text", f"{tick}\u00d7", x=x, y=bottom + 17, text_anchor="middle", fill=FAINT)

    for place, (name, row) in enumerate(speeds.items()):
        y, end = TOP + PITCH * (place + 0.5), x_of(max(row.values()))
        drawing.add("text", name, x=LEFT - 10, y=y + 4, text_anchor="end")
        drawing.add("rect", x=LEFT, y=y - 7, width=x_of(row[SUBJECT]) - LEFT, height=14, fill=BAR)
        drawing.add("text", f"{row[SUBJECT]:.1f}\u00d7", x=end + 8, y=y + 4, font_weight="bold")
        for engine, speed in row.items():
            if engine != SUBJECT:
                drawing.mark(engine, x_of(speed), y)
    ElementTree.indent(drawing.root)
    return ElementTree.tostring(drawing.root, encoding="unicode") + "\n"
