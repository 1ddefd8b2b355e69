"""`clutter simulate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from clutterlib.cli import terminal
from clutterlib.cli.options import Address
from clutterlib.simulate.radar.receiver import Fault
from clutterlib.storage.locations import locate

app = typer.Typer(no_args_is_help=True, help="Write a simulated recording, with its truth.")


@app.command()
def radar(
    context: typer.Context,
    out: Annotated[Path, Option(metavar="PATH", help="The .cdf to write; its .truth.csv goes beside it.")],
    seed: int = 0,
    sea: Annotated[str, Option(metavar="calm|moderate|rough")] = "moderate",
    targets: Annotated[int, Option(help="Floating targets.")] = 1,
    boats: Annotated[int, Option(help="Moving boats.")] = 0,
    scr_db: Annotated[float, Option(help="Each target's power over the sea and noise in its cell.")] = 0.0,
    land: Annotated[int, Option(metavar="CELLS", help="How many of the nearest cells hold land.")] = 0,
    rain: Annotated[int, Option(metavar="CELLS", help="How many of the farthest cells hold rain.")] = 0,
    fault: Annotated[list[Fault] | None, Option(help="A receiver fault; repeat for more.")] = None,
    pump: Annotated[int | None, Option(metavar="CELL", help="Put a pump's false echo in this cell.")] = None,
    seconds: float = 131.072,
    cells: int = 14,
    prf: Annotated[float, Option(metavar="HZ")] = 1000.0,
    carrier: Annotated[float, Option(metavar="HZ")] = 9.39e9,
) -> None:
    """A staring radar's sea, in four polarisations, as an IPIX file."""
    from clutterlib.api.simulating import simulate_radar
    from clutterlib.simulate.truth_file import truth_path

    truth = simulate_radar(**context.params).truth
    labels = truth.labels if truth else ()
    terminal.say(f"Wrote {out} and {truth_path(out)}.")
    for name in dict.fromkeys(label.what for label in labels if label.label == "target"):
        held = sorted({label.cell for label in labels if label.what == name})
        terminal.say(f"  {name}: " + (f"cells {held[0]} to {held[-1]}" if held[1:] else f"cell {held[0]}"))


@app.command()
def sweeps(
    context: typer.Context,
    out: Annotated[str, Option(metavar="PATH", help="The .h5 to write, which holds its truth too.")],
    seed: int = 0,
    seconds: float = 90.0,
    sea: Annotated[str, Option(metavar="calm|moderate|rough")] = "moderate",
    targets: Annotated[int, Option(help="Floating targets.")] = 1,
    boats: Annotated[int, Option(help="Small boats; the first one turns.")] = 3,
    ships: Annotated[int, Option(help="Ships; the first lies at anchor.")] = 2,
    scr_db: Annotated[float, Option(help="Each float's and boat's power over the sea and noise where it is.")] = 14.0,
    empty: Annotated[bool, Option("--empty", help="No targets, boats or ships.")] = False,
    land: Annotated[bool | None, Option("--land/--no-land", help="A coast. Default: one, unless --empty.")] = None,
    rain: Annotated[bool, Option("--rain", help="Add showers.")] = False,
    spokes: Annotated[int, Option(help="In a turn, on average.")] = 1024,
    cells: Annotated[int, Option(help="In a spoke, 7.5 m each.")] = 400,
    turn_s: Annotated[float, Option(metavar="SECONDS", help="One turn of the antenna.")] = 2.5,
    bits: Annotated[int, Option(help="Of the video, 1 to 16; 1 is thresholded.")] = 8,
    linear: Annotated[bool, Option("--linear", help="Linear video, in place of logarithmic.")] = False,
    blank: Annotated[bool, Option("--blank", help="A blank sector astern.")] = False,
    interference: Annotated[float, Option(metavar="SPOKES", help="That another radar saturates in a turn.")] = 0.0,
    own_speed: Annotated[float, Option(metavar="M/S", help="Of the radar's platform, which circles.")] = 0.0,
) -> None:
    """A rotating radar's sweeps over waves, with a coast, boats and ships."""
    import numpy as np

    from clutterlib.api.simulating import simulate_sweeps

    truth = simulate_sweeps(**context.params).sweeps
    terminal.say(f"Wrote {out}.")
    counts = {"boat": boats, "floating": targets, "ship": ships}
    names = (f"{kind} {number}" for kind, count in counts.items() for number in range(count))
    for name, (time_s, east_m, north_m) in zip(names, (truth and truth.objects) or (), strict=False):
        speed_mps = np.hypot(np.diff(east_m), np.diff(north_m)).sum() / time_s[-1]
        range_m, bearing_deg = np.hypot(east_m[0], north_m[0]), np.degrees(np.arctan2(east_m[0], north_m[0])) % 360
        terminal.say(f"  {name}: starts at {range_m:,.0f} m on {bearing_deg:03.0f}°, {speed_mps:.1f} m/s")


@app.command()
def sonar(
    out: Annotated[str, Option(metavar="PATH", help="An .h5, .npz, .mat, .wav or .npy file; or a folder or URI.")],
    job: Annotated[str | None, Argument(metavar="[JOB.yaml]", help="One whose `sonar` is simulated.")] = None,
    preset: Annotated[str | None, Option(metavar="sea|pond", help="Default: sea.")] = None,
    settings: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as length_m=8.")] = None,
    seed: int = 0,
    pings: int = 256,
    samples: Annotated[int | None, Option(help="In a ping. Default: enough for the sonar's ranges.")] = None,
    targets: Annotated[int, Option(help="Cylinders.")] = 4,
    rocks: int = 0,
    tcr_db: Annotated[float, Option(help="Each object's energy over the clutter's in one record.")] = 0.0,
    k_shape: Annotated[float | None, Option(help="Of the clutter: 1 is spiky, 50 about Rayleigh.")] = None,
    raw: Annotated[bool, Option("--raw", help="Leave out the matched filter, and write the pulse too.")] = False,
    files: Annotated[int | None, Option(metavar="N", help="Write this many into the folder, on Ray.")] = None,
    address: Address = None,
) -> None:
    """Pings over a seabed with cylinders and rocks. The truth goes beside each file, as .truth.csv."""
    from clutterlib.simulate.sonar.survey_line import (
        SAMPLES_ONLY_SUFFIXES,
        SurveyLine,
        line_path,
        pulse_path,
        write_line,
    )
    from clutterlib.simulate.truth_file import truth_path
    from clutterlib.training.jobs.files import read_setup

    setup = read_setup(job, preset, settings, k_shape)
    line = SurveyLine(setup, seed, pings, samples, targets, rocks, tcr_db, raw)
    place = locate(out)
    if files is not None:
        from clutterlib.pipelines.simulate import write_lines

        with terminal.progress_bar() as progress:
            write_lines(line, place, files, address=address, progress=progress)
        terminal.say(f"Wrote {files:,} files into {place}.")
        return
    path = line_path(place)
    objects = write_line(line, path)
    terminal.say(f"Wrote {path} and {truth_path(path)}.")
    if raw and path.suffix.lower() in SAMPLES_ONLY_SUFFIXES:
        terminal.say(f"Scan it with --pulse {pulse_path(path)}")
    for seen in objects[:20]:
        terminal.say(
            f"  {'cylinder' if seen.is_cylinder else 'rock'}: pings {seen.first_ping} to {seen.stop_ping - 1}, "
            f"about sample {(seen.first_sample + seen.stop_sample) // 2:,}"
        )


@app.command()
def pond(
    out: Annotated[str, Option(metavar="DIR", help="Where TARGET_DATA is made.")],
    seed: int = 0,
    pings: Annotated[int, Option(help="Along the rail, for each orientation.")] = 1600,
) -> None:
    """A stand-in for PondEx in its layout, with other physics than detectors are trained on."""
    from clutterlib.api.simulating import simulate_pond

    terminal.say(f"Wrote {simulate_pond(out, seed=seed, pings=pings)}.")
