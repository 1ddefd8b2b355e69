"""Simulating recordings, as `clutter simulate` does."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clutterlib.api.calls import PathLike, ShowProgress, as_product_errors, checked_path, listed, long_call
from clutterlib.api.recording import Recording, open
from clutterlib.errors import UsageError
from clutterlib.sensors.site import Hints, check_radar_carrier
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.receiver import Fault
from clutterlib.storage.locations import Place, locate

if TYPE_CHECKING:
    from clutterlib.simulate.sonar.survey_line import SurveyLine


def simulate_radar(
    out: PathLike | None = None,
    *,
    seed: int = 0,
    sea: str = "moderate",
    targets: int = 1,
    boats: int = 0,
    scr_db: float = 0.0,
    land: int = 0,
    rain: int = 0,
    fault: str | Sequence[str] | None = None,
    pump: int | None = None,
    seconds: float = 131.072,
    cells: int = 14,
    prf: float = 1000.0,
    carrier: float = 9.39e9,
) -> Recording:
    """Simulates a staring radar's sea in four polarisations, as `clutter simulate radar` does.

    Args:
        out: The .cdf to write, with its .truth.csv. By default, a temporary file that ends with the recording.
        seed: All that the other arguments leave open is drawn from it.
        sea: `calm`, `moderate` or `rough`.
        targets: How many floating targets.
        boats: How many moving boats.
        scr_db: Each target's power over the sea and noise in its cell.
        land: How many of the nearest cells hold land.
        rain: How many of the farthest cells hold rain.
        fault: One or more of the receiver's faults: `hum`, `drift`, `interference` and `dropped`.
        pump: A cell to put a pump's false echo in.
        seconds: Its length.
        cells: How many steps of range.
        prf: In Hz.
        carrier: In Hz.

    Returns:
        The recording, with its truth.

    Raises:
        UsageError: An argument is out of range, or `out` is a file that was not simulated.

    Example:
        >>> scene = clutterlib.simulate_radar(seed=1, scr_db=-6, seconds=64)
    """
    from clutterlib.simulate.radar.scene import Scene, write_scene

    check_radar_carrier(Hints(prf, carrier).carrier)
    for unknown in set(listed(fault)) - set(Fault):
        raise UsageError(f"fault={unknown!r}: no such fault. Choose from {', '.join(Fault)}.")
    sampled = Radar(round(seconds * prf) if math.isfinite(seconds * prf) else 0, cells, prf, carrier)
    scene = Scene(seed, sampled, sea, targets, boats, scr_db, land, rain, tuple(map(Fault, listed(fault))), pump)

    def write(path: Place) -> Recording:
        write_scene(scene, path)
        return open(path)

    return _written(write, out, f"scene-{seed}.cdf")


def simulate_sweeps(
    out: PathLike | None = None,
    *,
    seed: int = 0,
    seconds: float = 90.0,
    sea: str = "moderate",
    targets: int = 1,
    boats: int = 3,
    ships: int = 2,
    scr_db: float = 14.0,
    empty: bool = False,
    land: bool | None = None,
    rain: bool = False,
    spokes: int = 1024,
    cells: int = 400,
    turn_s: float = 2.5,
    bits: int = 8,
    linear: bool = False,
    blank: bool = False,
    interference: float = 0.0,
    own_speed: float = 0.0,
) -> Recording:
    """Simulates the sweeps of a rotating radar off a coast, as `clutter simulate sweeps` does.

    Args:
        out: The .h5 to write. By default, a temporary file that ends with the recording.
        seed: All that the other arguments leave open is drawn from it.
        seconds: Its length, which is rounded to whole turns.
        sea: `calm`, `moderate` or `rough`.
        targets: How many floating targets.
        boats: How many small boats, at 3 to 10 m/s. The first one turns.
        ships: How many ships. The first lies at anchor, and the others are under way.
        scr_db: The power of each float and boat over the mean sea and noise where it is.
        empty: Leave out every target, boat and ship.
        land: Whether there is a coast. By default there is, unless the scene is `empty`.
        rain: Add showers.
        spokes: In a turn, on average.
        cells: In a spoke. They are 7.5 m long, from 60 m.
        turn_s: The time of one turn of the antenna.
        bits: Of the video, from 1 to 16. Video of 1 bit is thresholded.
        linear: Make the video linear in amplitude, and not logarithmic.
        blank: Don't transmit from 150° to 210° off the bow.
        interference: How many spokes of a turn another radar saturates, on average.
        own_speed: Of the radar's platform in m/s, which then goes round a circle.

    Returns:
        The recording. Its `sweeps.objects` has the true tracks of the boats, then the floats, then the ships.

    Raises:
        UsageError: An argument is out of range, or `out` is a file that was not simulated.

    Example:
        >>> scene = clutterlib.simulate_sweeps(seed=1, seconds=30, boats=2)
    """
    options = {name: value for name, value in locals().items() if name != "out"}
    from clutterlib.simulate.sweeps.coastal import CoastalOptions
    from clutterlib.simulate.sweeps.scene_file import write_scene

    scene = CoastalOptions(**options).scene()

    def write(path: Place) -> Recording:
        write_scene(scene, path)
        return open(path)

    return _written(write, out, f"sweeps-{seed}.h5")


def simulate_sonar(
    out: PathLike | None = None,
    *,
    job: PathLike | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | Sequence[str] | None = None,
    seed: int = 0,
    pings: int = 256,
    samples: int | None = None,
    targets: int = 4,
    rocks: int = 0,
    tcr_db: float = 0.0,
    k_shape: float | None = None,
    raw: bool = False,
    files: int | None = None,
    address: str | None = None,
    progress: ShowProgress = None,
) -> Recording:
    """Simulates pings over a seabed with cylinders and rocks, as `clutter simulate sonar` does.

    Args:
        out: An .h5, .npz, .mat, .wav or .npy file to write, or a folder or URI. By default, a temporary file that ends
            with the recording.
        job: A job's file, whose `sonar` is simulated.
        preset: `sea` or `pond`. By default `sea`.
        settings: Changes to the sonar's keys, as `--set` makes them: `{"length_m": 8}`, or `["length_m=8"]`.
        seed: All that the other arguments leave open is drawn from it.
        pings: How many.
        samples: In a ping. By default, enough for the sonar's ranges.
        targets: How many cylinders.
        rocks: How many.
        tcr_db: Each object's energy over the clutter's in one record.
        k_shape: Of the clutter: 1 is spiky, and 50 about Rayleigh.
        raw: Leave out the matched filter, and write the pulse too.
        files: Write this many into the folder `out`, on Ray.
        address: As in `scan_folder`.
        progress: As in `scan_folder`.

    Returns:
        The recording, with its truth. Of many `files`, the first.

    Raises:
        UsageError: An argument is out of range, or `out` is a file that was not simulated.

    Example:
        >>> line = clutterlib.simulate_sonar(seed=1, rocks=2, tcr_db=3)
    """
    from clutterlib.simulate.sonar.survey_line import (
        SAMPLES_ONLY_SUFFIXES,
        SurveyLine,
        line_path,
        pulse_path,
        write_line,
    )
    from clutterlib.training.jobs.files import read_setup

    setup = read_setup(None if job is None else checked_path("job", job), preset, settings, k_shape)
    line = SurveyLine(setup, seed, pings, samples, targets, rocks, tcr_db, raw)
    if files is not None:
        return _first_of_many(line, locate(checked_path("out", out)), files, address, progress)

    def write(place: Place) -> Recording:
        path = line_path(place)
        objects = write_line(line, path)
        if path.suffix.lower() not in SAMPLES_ONLY_SUFFIXES:
            return open(path)
        bare = open(path, sample_rate=setup.sample_rate, pulse=pulse_path(path) if raw else None)
        return replace(bare, sonar=bare.sonar and replace(bare.sonar, objects=tuple(objects)))

    return _written(write, out, f"line-{seed}.h5")


def _first_of_many(
    line: "SurveyLine", folder: Place, files: int, address: str | None, progress: ShowProgress
) -> Recording:
    from clutterlib.pipelines.simulate import write_lines
    from clutterlib.simulate.sonar.survey_line import numbered_line

    with long_call(progress) as show:
        write_lines(line, folder, files, address=address, progress=show)
    return open(numbered_line(folder, 0))


def simulate_pond(out: PathLike, *, seed: int = 0, pings: int = 1600) -> Place:
    """Simulates a stand-in for PondEx in its layout, as `clutter simulate pond` does.

    Args:
        out: The folder or URI in which TARGET_DATA is made.
        seed: All of it is drawn from this.
        pings: Along the rail, for each orientation.

    Returns:
        The TARGET_DATA folder, for the `data` of `evaluate`.

    Example:
        >>> clutterlib.evaluate("jobs/sonar-pond.yaml", data=clutterlib.simulate_pond("pond"))
    """
    from clutterlib.simulate.sonar.pond import write_stand_in

    with as_product_errors():
        return write_stand_in(locate(checked_path("out", out)), seed=seed, pings=pings)


def _written(write: Callable[[Place], Recording], out: PathLike | None, name: str) -> Recording:
    """Into `out`, or else into a folder that is removed once nothing reads from the recording."""
    with as_product_errors():
        if out is not None:
            return write(locate(checked_path("out", out)))
        folder = tempfile.mkdtemp(prefix="clutterlib-")
        try:
            recording = write(Path(folder, name))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    weakref.finalize(recording.read_parts, shutil.rmtree, folder, ignore_errors=True)
    return recording
