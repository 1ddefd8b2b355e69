"""The scalogram of a radar's cell over time, or of a sonar's ping over range."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from matplotlib.axes import Axes

from clutterlib.api.plotting.axes import axes_or_new, draw_image, edges_of, refuse_sweeps, set_title
from clutterlib.api.recording import Recording
from clutterlib.api.result import Result, scan_of
from clutterlib.api.selected_scan import SelectedScan
from clutterlib.errors import UsageError
from clutterlib.features.cwt import Bank, Cwt, velocity_bank
from clutterlib.report.plots import SCALOGRAM_DB
from clutterlib.report.sensor_views import SonarView, view_of
from clutterlib.scanning.survey import survey
from clutterlib.sensors.radar.corrections.correcting import read_corrected
from clutterlib.sensors.sonar.pings import matched_filter
from clutterlib.storage.scan_folder import EVENTS, EXCERPTS
from clutterlib.units import IPIX_CARRIER_HZ

MOST_SAMPLES = 2**22
MOST_COLUMNS = 1000
# A long series is transformed in pieces, each with a margin at both ends that the slowest wavelet dies out in.
PIECE_MARGINS, MARGIN_COLUMNS = 16, 32
RADAR_MARGIN_S = 0.256  # at 9.39 GHz
LINEAR_HZ = 25.0  # at 9.39 GHz. The bank's rows are evenly spaced up to here, and beyond it in octaves
SONAR_ROWS = 64
SONAR_BANDS = 24  # of a wavelet's standard deviation, across the sonar's band
TOP_PERCENTILE = 99.8
UNDER_MEDIAN_DB, LOWEST_DB = 10.0, -140.0  # of a sonar's colour bar


class _Picture(NamedTuple):
    x_edges: np.ndarray
    frequencies: np.ndarray  # (rows,)
    power: np.ndarray  # (rows, columns)
    x_label: str
    title: tuple[object, ...]
    carrier: float | None = None  # of a radar
    track: tuple[Any, Any] | None = None  # times, and the Doppler at each


def plot_scalogram(
    data: Recording | Result,
    *,
    cell: int | None = None,
    ping: int | None = None,
    pol: str | None = None,
    event: int | None = None,
    colorbar: bool = True,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draws a wavelet transform: a radar's Doppler over time, or the frequencies of a sonar's ping over range.

    A radar's samples are corrected as a scan corrects them, and the rows are those that the shipped model sees.

    Args:
        data: A recording, or the result of one.
        cell: A radar's recording needs it, unless it has only one. Of a result, the event is chosen there.
        ping: Of a sonar's recording. By default, the first.
        pol: Of a recording: the polarisation or channel. By default, the first.
        event: Of a result: the `rank` of one of its first 8 events. By default, the strongest that is selected. A
            radar's event is drawn with its Doppler track.
        colorbar: Add one.
        ax: The axes to draw on. By default, those of a new figure.
        **style: For Matplotlib's `pcolormesh`, such as `cmap`, `vmin` and `vmax`.

    Returns:
        The axes.

    Example:
        >>> clutterlib.plot_scalogram(recording.sel(time=slice(0, 10)), cell=6)
    """
    if isinstance(data, Recording):
        refuse_sweeps(data.name, data.kind, "scalogram")
        _refuse_unused(f"a {data.kind} recording", event=event, **({"cell": cell} if data.sonar else {"ping": ping}))
        picture = _of_ping(data.sel(pol=pol), ping) if data.sonar else _of_cell(data.sel(cell=cell, pol=pol))
    else:
        refuse_sweeps(scan_of(data).title, scan_of(data).row()["kind"], "scalogram")
        _refuse_unused("a result", ping=ping, pol=pol)
        picture = _of_event(scan_of(data.sel(cell=cell)), event)
    ax = axes_or_new(ax)
    level_db = 10 * np.log10(picture.power + np.finfo(np.float32).tiny)
    level_db -= np.percentile(level_db, TOP_PERCENTILE)
    low_db, high_db = SCALOGRAM_DB
    if not picture.carrier:  # a whole ping may fall by 100 dB from its transmit pulse
        low_db = max(min(low_db, np.median(level_db) - UNDER_MEDIAN_DB), LOWEST_DB)
    limits = {} if "norm" in style else {"vmin": low_db, "vmax": high_db}
    label = "Level (dB)" if colorbar else None
    y_edges = edges_of(picture.frequencies)
    draw_image(ax, picture.x_edges, y_edges, level_db, label, {"cmap": "magma"} | limits | style)
    if picture.carrier:
        linear_hz = LINEAR_HZ * picture.carrier / IPIX_CARRIER_HZ
        ax.set_yscale("symlog", linthresh=linear_hz, linscale=1.0, base=2)
        ticks = [float(f"{hz:.2g}") for hz in linear_hz * np.array([-16, -4, -1, 0, 1, 4, 16])]
        ax.set_yticks(ticks, [f"{hz:g}".replace("-", "−") for hz in ticks])
    if picture.track:
        ax.plot(*picture.track, color="cyan", linewidth=0.8, label="Doppler track")
    y_label = "Doppler (Hz)" if picture.carrier else "Frequency (kHz)"
    ax.set(xlabel=picture.x_label, ylabel=y_label, xlim=picture.x_edges[[0, -1]], ylim=y_edges[[0, -1]])
    set_title(ax, *picture.title)
    return ax


def _refuse_unused(subject: str, **options: object) -> None:
    for name in (name for name, value in options.items() if value is not None):
        raise UsageError(f"{name}: it doesn't apply to {subject}. Leave it out, and select a part with `sel`.")


def _check_length(name: str, samples: int, remedy: str) -> None:
    if samples > MOST_SAMPLES:
        raise UsageError(
            f"{name}: a scalogram takes up to {MOST_SAMPLES:,} samples, and this has {samples:,}. {remedy}"
        )


def _of_cell(recording: Recording) -> _Picture:
    part = recording.part
    whole = part.whole
    pol = recording.polarisations[0]
    cells = part.columns[pol]
    if len(cells) > 1:
        raise UsageError(f"{whole.name}: a scalogram is of one cell. Give cell=, from {cells[0]} to {cells[-1]}.")
    _check_length(whole.name, len(part.pulses), "Select a shorter time.")
    iq = np.zeros(len(part.pulses), np.complex64)
    for run in recording.recorded:
        pulses = slice(part.pulses.start + run.start, part.pulses.start + run.stop)
        corrected = read_corrected(whole, survey(whole, [pol], pulses), pol, slice(cells.start, cells.stop), pulses)
        iq[run.start : run.stop] = corrected.iq[0]
    title = whole.name, pol, f"cell {cells.start}"
    return _radar_picture(iq, whole.prf, whole.carrier, part.pulses.start / whole.prf, title)


def _of_ping(recording: Recording, ping: int | None) -> _Picture:
    part = recording.part
    pol = recording.polarisations[0]
    assert part.whole.sonar is not None
    sonar = part.whole.sonar.of_channel(pol)
    samples = part.columns[pol]
    if (ping := part.pulses.start if ping is None else ping) not in part.pulses:
        raise UsageError(f"{recording.name}: it has no ping {ping}. Give {part.pulses[0]} to {part.pulses[-1]}.")
    if sonar.is_envelope:
        raise _no_spectrum(recording.name)
    _check_length(recording.name, len(samples), "Select a shorter range.")
    tail = 0 if sonar.pulse is None else len(sonar.pulse)
    stored = part.whole.read_pings(pol, pings=slice(ping, ping + 1), samples=slice(samples.start, samples.stop + tail))
    stored = np.nan_to_num(stored.astype(np.result_type(stored, float)), posinf=0, neginf=0)
    stored -= stored.mean() if sonar.baseband_hz is None else 0
    filtered = (stored if sonar.pulse is None else matched_filter(stored, sonar.pulse))[0, : len(samples)]
    edges, khz, power = _sonar_power(filtered, sonar.sample_rate, sonar.baseband_hz or 0, sonar.band_hz)
    edges += samples.start
    title = recording.name, pol, f"ping {ping}"
    if np.isfinite(sonar.first_range_m):
        return _Picture(sonar.range_m(edges), khz, power, "Range (m)", title)
    return _Picture(1e3 * edges / sonar.sample_rate, khz, power, "Delay (ms)", title)


def _of_event(scan: SelectedScan, rank: int | None) -> _Picture:
    row = scan.row()
    name = row["recording"]
    excerpts = {one["rank"]: one for one in pa.concat_tables(scan.pieces(EXCERPTS, name)).to_pylist()}
    if (rank := min(excerpts, default=None) if rank is None else rank) not in excerpts:
        held = (
            f"only events {', '.join(map(str, excerpts))} keep their samples" if excerpts else "no event keeps samples"
        )
        raise UsageError(f"{name}: {held} here. Draw any other place from the recording itself.")
    excerpt = excerpts[rank]
    events = pa.concat_tables(scan.pieces(EVENTS, name))
    (event,) = events.filter(events["rank"].to_numpy() == rank).to_pylist()
    iq = np.array(excerpt["i"]) + 1j * np.array(excerpt["q"])
    title = name, event["pol"], f"event {rank} in cell {event['cell']}"
    if not isinstance(view := view_of(row), SonarView):
        picture = _radar_picture(iq, row["prf_hz"], row["carrier_hz"], excerpt["start_s"], title)
        return picture._replace(track=(excerpt["track_s"], excerpt["track_hz"]))
    lowest_hz, duration_s, range_m = view.excerpt_scales(event, row)
    if lowest_hz is None:
        raise _no_spectrum(name)
    # An excerpt's frequencies rise from zero, so they are moved down to lie about it.
    rate = len(iq) / duration_s
    centred = iq * (-1) ** np.arange(len(iq))
    edges, khz, power = _sonar_power(centred, rate, lowest_hz + rate / 2, (lowest_hz, lowest_hz + rate))
    start, stop = range_m or (0, 1e3 * duration_s)
    x_label = "Range (m)" if range_m else "Time in the excerpt (ms)"
    return _Picture(start + edges / len(iq) * (stop - start), khz, power, x_label, title)


def _no_spectrum(name: str) -> UsageError:
    return UsageError(f"{name}: these samples are envelopes, which have no spectrum. Use plot_range_time.")


def _radar_picture(iq: np.ndarray, prf: float, carrier: float, start_s: float, title: tuple[object, ...]) -> _Picture:
    bank = velocity_bank(carrier)
    edges, power = _wavelet_power(iq, bank, prf, margin=round(RADAR_MARGIN_S * prf * IPIX_CARRIER_HZ / carrier))
    is_sampled = np.abs(bank.centres_hz) < prf / 2
    return _Picture(start_s + edges / prf, bank.centres_hz[is_sampled], power[is_sampled], "Time (s)", title, carrier)


def _sonar_power(
    samples: np.ndarray, rate: float, zero_hz: float, band_hz: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By Morlet wavelets across the band: the edges of columns in samples, the rows in kHz, and the power."""
    low, high = band_hz
    centres = np.linspace(low, high, 2 * SONAR_ROWS + 1)[1::2]
    middle_sigma = (high - low) / SONAR_BANDS
    sigma = middle_sigma * np.maximum(centres / centres.mean(), 0.25)[:, None]

    def response(hz: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * ((hz + zero_hz - centres[:, None]) / sigma) ** 2) / np.sqrt(sigma / middle_sigma)

    margin = math.ceil(2 * rate / middle_sigma)
    edges, power = _wavelet_power(samples, Bank(centres, response, mirror_edges=False), rate, margin)
    return edges, centres[centres > 0] / 1e3, power[centres > 0]


def _wavelet_power(samples: np.ndarray, bank: Bank, rate: float, margin: int) -> tuple[np.ndarray, np.ndarray]:
    """The edges of at most MOST_COLUMNS columns, in samples, and the mean power in each: (rows, columns)."""
    length = PIECE_MARGINS * margin
    hop = length - 2 * margin
    cwt = Cwt(bank, samples=length, sample_rate=rate, columns=PIECE_MARGINS * MARGIN_COLUMNS)
    scaled = (samples / (samples.std() or 1)).astype(np.complex64)
    padded = np.pad(scaled, (margin, margin + -len(samples) % hop))
    pieces = torch.from_numpy(padded).unfold(0, length, hop)
    power = np.hstack([cwt(piece)[:, MARGIN_COLUMNS:-MARGIN_COLUMNS].abs().square().numpy() for piece in pieces])
    columns = math.ceil(len(samples) / margin * MARGIN_COLUMNS)
    edges = np.append(np.arange(0, columns, math.ceil(columns / MOST_COLUMNS)), columns)
    return edges * margin / MARGIN_COLUMNS - 0.5, np.add.reduceat(power[:, :columns], edges[:-1], axis=1) / np.diff(
        edges
    )
