"""The pictures, drawn in code. The circle is the verb's subject and the square its object."""

import base64
import io
from collections.abc import Callable, Sequence
from functools import lru_cache

from PIL import Image, ImageDraw, ImageFont

EXAMPLE_IDS = {"MVQD": "bar", "BJYP": "ring", "GCFW": "zigzag", "TNLX": "cross"}
"""The example has ids of its own, so that its answer favours none of the real ones."""
DESCRIPTIONS = {
    "right": "A circle to the left of a square. An arrow points right, at the square.",
    "left": "A circle to the left of a square. An arrow points left, at the circle.",
    "up": "A circle below a square. An arrow points up, at the square.",
    "down": "A circle above a square. An arrow points down, at the square.",
}
"""Each arrow's picture in words, for those who cannot see it."""

_SIDE, _MIDDLE, _REACH, _RADIUS = 221, 110, 75, 25
_QUADRANT, _SHEET_MARGIN = 540, 50
_FINE = 4  # Drawing this much larger, then shrinking, smooths the lines.
_HEADINGS = {"up": -1j, "down": 1j, "left": -1, "right": 1}
# In the left picture the shapes keep their places, so it is the one arrow that ends at the circle.
_TOWARDS_SQUARE = _HEADINGS | {"left": 1}
_SIGNS: dict[str, list[list[complex]]] = {
    "bar": [[-16 + 16j, 16 - 16j]],
    "zigzag": [[-20 + 8j, -10 - 8j, 8j, 10 - 8j, 20 + 8j]],
    "cross": [[-16, 16], [-16j, 16j]],
    "ring": [[16 * 1j ** (step / 12) for step in range(50)]],
}

Pen = ImageDraw.ImageDraw


@lru_cache
def picture(direction: str) -> str:
    """One arrow, as a data address."""
    return _address(_drawn(_draw_arrow, direction))


@lru_cache
def example_picture(sign: str) -> str:
    """Triangles on a diagonal with a sign between them: the same task, with no arrow."""
    return _address(_drawn(_draw_sign, sign))


@lru_cache
def composite(panels: tuple[tuple[str, str], ...]) -> str:
    """Four pictures in reading order. A panel is its caption and its direction."""
    sheet = Image.new("L", (2 * _QUADRANT, 2 * _QUADRANT), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(42)
    for number, (caption, direction) in enumerate(panels):
        left, top = _QUADRANT * (number % 2), _QUADRANT * (number // 2)
        panel = _drawn(_draw_arrow, direction, 2 * _SIDE)
        sheet.paste(panel, (left + _SHEET_MARGIN, top + _SHEET_MARGIN + 20))
        pen.rectangle((left, top, left + _QUADRANT - 1, top + _QUADRANT - 1), outline=0, width=2)
        pen.text((left + 20, top + 14), caption, fill=0, font=font, stroke_width=1)
    return _address(sheet)


def _draw_arrow(pen: Pen, direction: str) -> None:
    square, heading = _REACH * _TOWARDS_SQUARE[direction], _HEADINGS[direction]
    corner = _RADIUS * (1 + 1j)
    pen.ellipse(_points([-square - corner, -square + corner]), outline=0, width=_FINE)
    pen.rectangle(_points([square - corner, square + corner]), outline=0, width=_FINE)
    tip = (_REACH - _RADIUS) * heading
    pen.line(_points([-tip, tip - 12 * heading]), fill=0, width=3 * _FINE)
    head = (0, -19 + 9.5j, -13, -19 - 9.5j)
    pen.polygon(_points([tip + heading * point for point in head]), fill=0)


def _draw_sign(pen: Pen, sign: str) -> None:
    triangle, shift = (-24j, 22 + 16j, -22 + 16j), 55 + 55j
    pen.polygon(_points([corner - shift for corner in triangle]), fill=0)
    pen.polygon(_points([corner + shift for corner in triangle]), outline=0, width=_FINE)
    for stroke in _SIGNS[sign]:
        pen.line(_points(stroke), fill=0, width=3 * _FINE, joint="curve")


def _points(offsets: Sequence[complex]) -> list[tuple[float, float]]:
    """Points are complex offsets from the middle, so that multiplying turns them."""
    return [
        ((_MIDDLE + at.real + 0.5) * _FINE, (_MIDDLE + at.imag + 0.5) * _FINE) for at in offsets
    ]


def _drawn(draw: Callable[[Pen, str], None], subject: str, side: int = _SIDE) -> Image.Image:
    image = Image.new("L", (_SIDE * _FINE, _SIDE * _FINE), "white")
    draw(ImageDraw.Draw(image), subject)
    return image.resize((side, side), Image.Resampling.BOX)


def _address(image: Image.Image) -> str:
    content = io.BytesIO()
    image.convert("RGB").save(content, "PNG")
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
