"""Axes as inline SVG. A Matplotlib figure takes longer to draw than a short recording takes to scan.

No text of the user's is drawn, so none can be taken for markup.
"""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from PIL import Image

INK, GREY, UNSCORED = "#1c2530", "#7d8894", "#b8bcc2"
SHADES = 63  # of a colour map; the eye sees no more, and more would make the page larger

Limits = tuple[float, float]
Ticks = Iterable[tuple[float, str]]


def picture(width: int, height: int, description: str, *parts: str) -> Markup:
    start = f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="{description}" font-size="13" fill="{INK}">'
    return Markup(f"{start}{''.join(parts)}</svg>")


def text(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" dy=".35em" text-anchor="{anchor}" {style}>{words}</text>'


def round_ticks(limits: Limits, most: int, *, whole: bool = False) -> Ticks:
    """At most `most` round values within the limits, each with its label."""
    from matplotlib.ticker import MaxNLocator  # slow to load, and `clutter info` draws nothing

    values = MaxNLocator(most, integer=whole, steps=[1, 2, 5, 10], min_n_ticks=1).tick_values(*limits)
    return [
        (value, f"{round(value, 6) + 0:.10g}".replace("-", "−")) for value in values if limits[0] <= value <= limits[1]
    ]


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
        across = float(np.interp(x, self.x_limits, (self.left, self.left + self.width)))
        return across, float(np.interp(y, self.y_limits, (self.top + self.height, self.top)))

    def image(self, values: np.ndarray, limits: Limits, colours: str | list[str]) -> str:
        """`values` is (rows from the bottom, columns), and NaN is drawn as unscored. `colours` may name a map."""
        import matplotlib as mpl

        colour_map = mpl.colormaps[colours] if isinstance(colours, str) else mpl.colors.ListedColormap(colours)
        shades = np.rint(np.interp(values, limits, (0, SHADES - 1)))
        image = Image.fromarray(np.nan_to_num(shades[::-1], nan=SHADES).astype(np.uint8))
        palette = [*colour_map(np.linspace(0, 1, SHADES))[:, :3], mpl.colors.to_rgb(UNSCORED)]
        image.putpalette(np.rint(255 * np.array(palette)).astype(np.uint8).tobytes())
        image.save(file := io.BytesIO(), "png")
        source = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
        return f'<image {self._box} preserveAspectRatio="none" href="{source}"/>'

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
