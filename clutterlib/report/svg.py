"""Axes as inline SVG. Matplotlib takes longer to load, and to draw a figure, than a short recording takes to scan.

Text is drawn as it is given, so any that is the user's must be escaped first.
"""

import base64
import io
import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from markupsafe import Markup
from PIL import Image, ImageColor

INK, GREY, UNSCORED = "#1c2530", "#7d8894", "#b8bcc2"
HALO = 'stroke="#fff" stroke-width="3" paint-order="stroke"'  # for text on a picture
SHADES = 63  # of a colour map; the eye sees no more, and more would make the page larger
# Even steps along Matplotlib's colour maps of these names.
VIRIDIS = "#440154 #482475 #414487 #355f8d #2a788e #21918c #22a884 #44bf70 #7ad151 #bddf26 #fde725"
MAGMA = "#000004 #140e36 #3b0f70 #641a80 #8c2981 #b73779 #de4968 #f7705c #fe9f6d #fecf92 #fcfdbf"

Limits = tuple[float, float]
Ticks = Iterable[tuple[float, str]]


def picture(width: int, height: int, description: str, *parts: str, attributes: str = "") -> Markup:
    start = f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="{description}" font-size="13" fill="{INK}"'
    return Markup(f"{start} {attributes}>{''.join(parts)}</svg>")


def text(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" dy=".35em" text-anchor="{anchor}" {style}>{words}</text>'


def round_ticks(limits: Limits, most: int, *, whole: bool = False) -> Ticks:
    """Round values within the limits, which cut them into at most `most` steps, each with its label."""
    low, high = limits
    least_step = max((high - low) / most, 1 if whole else 1e-6)
    decade = 10.0 ** math.floor(math.log10(least_step))
    step = next(factor * decade for factor in (1, 2, 5, 10, 20) if factor * decade >= least_step)
    values = [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return [(value, f"{round(value, 6) + 0:.10g}".replace("-", "−")) for value in values]


@cache
def _palette(colours: str) -> bytes:
    """Red, green and blue for each shade, and then for what is unscored."""
    stops = np.array([ImageColor.getrgb(colour) for colour in colours.split()])
    places = np.linspace(0, len(stops) - 1, SHADES)
    shades = np.transpose([np.interp(places, range(len(stops)), primary) for primary in stops.T])
    return np.rint([*shades, ImageColor.getrgb(UNSCORED)]).astype(np.uint8).tobytes()


def png_source(values: np.ndarray, limits: Limits, colours: str) -> str:
    """`values` is (rows from the bottom, columns), and NaN is drawn as unscored. `colours` go from low to high."""
    shades = np.rint(np.interp(values, limits, (0, SHADES - 1)))
    image = Image.fromarray(np.nan_to_num(shades[::-1], nan=SHADES).astype(np.uint8))
    image.putpalette(_palette(colours))
    image.save(file := io.BytesIO(), "png", compress_type=zlib.Z_RLE)  # noise has no other repeats to find
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _share(value: float, limits: Limits) -> float:
    """How far `value` lies from the first limit towards the second, from 0 to 1."""
    first, second = limits
    return min(max(float((value - first) / (second - first)), 0.0), 1.0) if first != second else 1.0


@dataclass(frozen=True)
class Axes:
    """A pair of axes: their place in the picture, in pixels from the top left, and the values at their edges."""

    left: float
    top: float
    width: float
    height: float
    x_limits: Limits
    y_limits: Limits

    def at(self, x: float, y: float) -> tuple[float, float]:
        """The pixel of a point."""
        across = self.left + self.width * _share(x, self.x_limits)
        return across, self.top + self.height * (1 - _share(y, self.y_limits))

    def image(self, values: np.ndarray, limits: Limits, colours: str, attributes: str = "") -> str:
        source = png_source(values, limits, colours)
        return f'<image {self._box} preserveAspectRatio="none" href="{source}" {attributes}/>'

    def lines(self, lines: Iterable[Iterable[tuple[float, float]]], colour: str, width: float) -> str:
        path = "".join("M" + " ".join("{:.1f},{:.1f}".format(*self.at(*point)) for point in line) for line in lines)
        return f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width:.1f}" stroke-linejoin="round"/>'

    def frame(self, title: str = "") -> str:
        heading = text(self.left, self.top - 13, title, "start", 'font-size="15"') if title else ""
        return f'{heading}<rect {self._box} fill="none" stroke="{INK}"/>'

    def below(self, label: str, ticks: Ticks) -> str:
        """The ticks and label of the x axis."""
        bottom = self.top + self.height
        placed = [(self.at(value, 0)[0], words) for value, words in ticks]
        marks = [f'<path d="M{x:.1f},{bottom}v4" stroke="{INK}"/>{text(x, bottom + 14, words)}' for x, words in placed]
        return "".join(marks) + text(self.left + self.width / 2, bottom + 32, label)

    def beside(self, label: str, ticks: Ticks, *, right: bool = False) -> str:
        """The ticks and label of the y axis."""
        edge, out, anchor = (self.left + self.width, 1, "start") if right else (self.left, -1, "end")
        placed = [(self.at(0, value)[1], words) for value, words in ticks]
        marks = [
            f'<path d="M{edge},{y:.1f}h{4 * out}" stroke="{INK}"/>{text(edge + 7 * out, y, words, anchor)}'
            for y, words in placed
        ]
        x, y = edge + out * (20 + 7.5 * max((len(words) for _, words in placed), default=0)), self.top + self.height / 2
        return "".join(marks) + text(x, y, label, style=f'transform="rotate(-90 {x:.1f} {y:.1f})"')

    def colour_bar(self, limits: Limits, colours: str, label: str) -> Sequence[str]:
        bar = Axes(self.left + self.width + 8, self.top, 11, self.height, (0, 1), limits)
        ticks = round_ticks(limits, max(round(self.height / 40), 2))
        return (
            bar.image(np.linspace(*limits, SHADES)[:, None], limits, colours),
            bar.frame(),
            bar.beside(label, ticks, right=True),
        )

    @property
    def _box(self) -> str:
        return f'x="{self.left}" y="{self.top}" width="{self.width}" height="{self.height}"'
