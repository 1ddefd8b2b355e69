"""Whole scenes, with every cell and polarisation of a staring radar and the truth, and writing one as an IPIX file."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from clutterlib.errors import UsageError
from clutterlib.readers.formats import ipix
from clutterlib.sensors.blocks import runs
from clutterlib.sensors.recording import POLARISATIONS
from clutterlib.sensors.truth import Label
from clutterlib.simulate.radar import targets
from clutterlib.simulate.radar.clutter import (
    SEA_STATES,
    draw_rain_velocity,
    draw_sea,
    land_echo,
    pump_echo,
    rain_echo,
    receiver_noise,
    sea_echo,
    wave_field,
)
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.receiver import Fault, digitise
from clutterlib.simulate.truth_file import check_replaceable, write_truth
from clutterlib.storage.locations import Place, publish
from clutterlib.units import amplitude_of

MAX_SAMPLES = 2**25  # pulses × cells; a scene is made in memory, at about 200 bytes a sample
LAND_DB, RAIN_DB, PUMP_DB = 20.0, 5.0, 0.0  # over the sea
TARGET_SPACING = 3  # cells, so that two targets' spill doesn't overlap
# For each scattering channel: its level, and its spikes' level relative to that, in dB.
_CHANNELS = {"HH": (0.0, 2.0), "VV": (2.0, -4.0), "cross": (-9.0, -2.0)}


@dataclass(frozen=True)
class Scene:
    """The settings of a simulated scene. All that they leave open is drawn from the seed."""

    seed: int = 0
    radar: Radar = field(default_factory=Radar)
    sea: str = "moderate"
    floating: int = 1
    boats: int = 0
    scr_db: float = 0.0  # each target over the mean sea and noise in its cell
    land_cells: int = 0  # the nearest ones
    rain_cells: int = 0  # the farthest ones
    faults: tuple[Fault, ...] = ()
    pump_cell: int | None = None  # holds a false echo, which is clutter

    def __post_init__(self) -> None:
        cells, pulses = self.radar.cells, self.radar.pulses
        if self.sea not in SEA_STATES:
            raise UsageError(f"--sea {self.sea}: no such sea. Choose from {', '.join(SEA_STATES)}.")
        if cells < 1 or pulses < 16 or cells * pulses > MAX_SAMPLES:
            raise UsageError(
                f"--seconds and --cells: {pulses:,} pulses × {cells:,} cells is out of range. "
                f"Ask for 16 pulses or more, and at most {MAX_SAMPLES:,} samples."
            )
        if not (0 <= self.land_cells <= cells and 0 <= self.rain_cells <= cells):
            raise UsageError(f"--land and --rain: each counts cells. Give a number from 0 to {cells}.")
        if self.pump_cell is not None and not 0 <= self.pump_cell < cells:
            raise UsageError(f"--pump {self.pump_cell}: no such cell. Give a number from 0 to {cells - 1}.")
        room = (cells - self.land_cells + TARGET_SPACING - 1) // TARGET_SPACING
        if not 0 <= self.floating <= room:
            raise UsageError(f"--targets {self.floating}: this sea has room for 0 to {room}. Add --cells.")
        if not (0 <= self.boats <= 100 and -60 <= self.scr_db <= 60 and self.seed >= 0):
            raise UsageError("--boats, --scr-db or --seed is out of range. Give 0 to 100, −60 to 60, and 0 or more.")


def simulate_scene(
    scene: Scene, polarisations: Sequence[str] = POLARISATIONS
) -> tuple[dict[str, np.ndarray], tuple[Label, ...]]:
    """ADC counts for each polarisation, uint8 (cells, pulses, 2), and the truth.

    A polarisation comes out the same whichever others are asked for, and the sea is the same with
    or without targets.
    """
    radar = scene.radar

    def stream(*name: int) -> np.random.Generator:
        return np.random.default_rng([scene.seed, *name])

    rng = stream(0)
    sea = draw_sea(rng, rng.uniform(*SEA_STATES[scene.sea]), radar.carrier)
    waves = wave_field(rng, sea, radar)
    rain_velocity = draw_rain_velocity(rng)
    falling = ((radar.range_m / radar.range_m[0]) ** -1.5).astype(np.float32)[:, None]  # power as range⁻³
    noise = amplitude_of(-rng.uniform(12, 35))
    placed = _place_targets(stream(1), scene)

    def scattered(channel: str) -> np.ndarray:
        rng = stream(2, list(_CHANNELS).index(channel))
        level_db, spike_db = _CHANNELS[channel]
        echo = sea_echo(rng, sea, radar, waves, spike_db)
        sea_level = amplitude_of(level_db) * falling
        echo *= sea_level / np.sqrt(np.mean(np.abs(echo) ** 2))
        if cells := scene.land_cells:
            echo[:cells] += amplitude_of(LAND_DB) * sea_level[:cells] * land_echo(rng, radar, cells)
        if cells := scene.rain_cells:
            echo[-cells:] += amplitude_of(RAIN_DB) * sea_level[-cells:] * rain_echo(rng, radar, cells, *rain_velocity)
        strength = amplitude_of(scene.scr_db) * np.hypot(sea_level, noise)
        for _, motion, track in placed:
            weights = targets.spill(np.arange(radar.cells)[:, None] - track)
            reached = weights.any(axis=1)
            echo[reached] += radar.at_pulses((strength * weights)[reached]) * targets.target_echo(rng, radar, motion)
        if scene.pump_cell is not None:
            weights = (
                amplitude_of(PUMP_DB) * sea_level * targets.spill(np.arange(radar.cells)[:, None] - scene.pump_cell)
            )
            echo += weights * pump_echo(stream(4), radar)
        return echo

    # HV and VH are one echo, by reciprocity, through two receivers.
    channel_of = {pol: pol if pol in _CHANNELS else "cross" for pol in polarisations}
    echoes = {channel: scattered(channel) for channel in set(channel_of.values())}
    counts = {}
    for pol, channel in channel_of.items():
        rng = stream(3, POLARISATIONS.index(pol))
        counts[pol] = digitise(rng, echoes[channel] + noise * receiver_noise(rng, radar), radar.prf, scene.faults)
    land = [Label(cell, 0.0, radar.duration_s, "ignore", "land") for cell in range(scene.land_cells)]
    return counts, (*(label for what, _, track in placed for label in _labels(radar, what, track)), *land)


def _place_targets(rng: np.random.Generator, scene: Scene) -> list[tuple[str, targets.Motion, np.ndarray]]:
    """Each target's name, its motion, and its place in cells, (slow steps,)."""
    radar = scene.radar
    slack = radar.cells - scene.land_cells - (TARGET_SPACING - 1) * max(scene.floating - 1, 0)
    cells = np.sort(rng.choice(slack, scene.floating, replace=False))
    cells += scene.land_cells + (TARGET_SPACING - 1) * np.arange(scene.floating)
    placed = [
        (f"floating {number}", targets.floating(rng, radar), np.full_like(radar.slow_time_s, cell))
        for number, cell in enumerate(cells)
    ]
    for number in range(scene.boats):
        motion = targets.boat(rng, radar, rng.choice([-1, 1]) * rng.uniform(1.0, 7.0))
        middle = rng.uniform(min(scene.land_cells, radar.cells - 1), radar.cells - 1)
        placed.append((f"boat {number}", motion, targets.track_in_cells(radar, motion, middle)))
    return placed


def _labels(radar: Radar, what: str, track: np.ndarray) -> list[Label]:
    away = np.abs(np.arange(radar.cells)[:, None] - track)
    times = np.minimum(np.append(radar.slow_time_s, np.inf), radar.duration_s).tolist()
    return [
        Label(int(cell), times[start], times[stop], "target" if primary else "ignore", name)
        for primary, name, mask in (
            (True, what, away <= 0.5),
            (False, f"spill of {what}", (away > 0.5) & (away < 2)),
        )
        for cell, start, stop in zip(*runs(mask), strict=True)
        if times[start] < times[stop]
    ]


def write_scene(scene: Scene, path: Place) -> tuple[Label, ...]:
    """Simulates `scene` into `path` and its truth table. It replaces only an earlier simulated scene."""
    if path.suffix.lower() != ".cdf":
        raise UsageError(f"{path}: a scene is an IPIX file. Give --out a name that ends in .cdf.")
    check_replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    counts, labels = simulate_scene(scene)
    publish(path, _as_netcdf(scene, counts, labels))
    write_truth(path, labels)
    return labels


def _as_netcdf(scene: Scene, counts: dict[str, np.ndarray], labels: tuple[Label, ...]) -> bytes:
    import netCDF4  # only writing needs it

    radar = scene.radar
    # (transmit, cells, pulses, like I Q and cross I Q)
    adc = np.stack([np.concatenate([counts[like], counts[cross]], -1) for like, cross in (("HH", "HV"), ("VV", "VH"))])
    variables: list[tuple[str, str, tuple[str, ...], object, str, str]] = [
        ("RF_frequency", "f4", (), radar.carrier / 1e9, "GHz", "Carrier"),
        ("Pulse_length", "f4", (), 2 * radar.cell_m / 0.15, "nanoseconds", "Pulse length"),
        ("PRF", "f4", (), radar.prf, "Hertz", "Pulse rate for each polarisation"),
        (
            "Unambig_velocity",
            "f4",
            (),
            3e8 * radar.prf / 4 / radar.carrier,
            "metres per second",
            "Nyquist velocity",
        ),
        ("range", "f4", ("nrange",), radar.range_m, "metres", "Near edge of each cell"),
        ("azimuth_angle", "f4", ("nsweep",), 128.9, "degrees", "Antenna azimuth"),
        ("elevation_angle", "f4", ("nsweep",), 359.7, "degrees", "Antenna elevation"),
        ("radar_lat", "f4", (), 0.0, "degrees", "Latitude, north"),
        ("radar_lon", "f4", (), 0.0, "degrees", "Longitude, west"),
        ("radar_elev", "f4", (), 30.0, "metres", "Height over the sea"),
        ("antenna_beamwidth", "f4", (), ipix.BEAMWIDTH_DEG, "degrees", "Beamwidth at 3 dB"),
        ("antenna_gain", "f4", (), 45.7, "dB", "Antenna gain"),
        *(
            (f"{receiver}_stc_{stage}", "f4", (), volts, "volts", "Gain control")
            for stage, volts in (("RF", 0.0), ("IF", 0.84961))
            for receiver in ("like", "cross")
        ),
        ("decimation", "i2", (), 1, "none", "Range decimation"),
        *((name, "i2", (), index, " ", "Index along nadc") for index, name in enumerate(ipix.ADC_VARIABLES)),
        (
            "adc_data",
            "i1",
            ("nsweep", "ntxpol", "nrange", "nadc"),
            adc.transpose(2, 0, 1, 3).view(np.int8),
            "ADC output",
            "Unsigned counts, typed as signed bytes",
        ),
    ]
    file = netCDF4.Dataset("scene", "w", format="NETCDF3_CLASSIC", memory=adc.size)
    file.setncatts(
        {
            "Organization": "clutterlib",
            "Instrument_name": "Simulated radar, in the IPIX layout",
            "Campaign": "Simulated",
            "Site": f"{scene.sea} sea, seed {scene.seed}",
            "TX_polarization": "A",
            "NetCDF_file_name": f"simulated_{scene.seed}.cdf",
            "NetCDF_creation_routine": "clutter simulate radar",
            ipix.TRUTH_ATTRIBUTE: ipix.LABELS.dump_json(labels).decode(),
        }
    )
    for name, length in (("nrange", radar.cells), ("nsweep", radar.pulses), ("ntxpol", 2), ("nadc", 4)):
        file.createDimension(name, length)
    for name, dtype, dimensions, _, units, long_name in variables:
        file.createVariable(name, dtype, dimensions).setncatts({"units": units, "long_name": long_name})
    for name, _, _, value, _, _ in variables:
        file[name][...] = value
    return bytes(file.close())
