"""The commands that take a scan's contacts or a model to another tool, and contacts beside another scan's."""

import math
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from clutterlib.cli.terminal import counted, say
from clutterlib.errors import UsageError
from clutterlib.sensors.recording import CARRIER_ASSUMED
from clutterlib.storage.locations import Place, locate

if TYPE_CHECKING:
    from clutterlib.tracking.compare.comparing import Comparison, Fates

app = typer.Typer()


@app.command()
def export(
    out: Annotated[
        str,
        Option(
            metavar="FILE", help="Ends in .geojson, .parquet (GeoParquet), .csv or .nmea (TLL); a model's in .onnx."
        ),
    ],
    folder: Annotated[str | None, Argument(metavar="DIR", help="A scan's folder or URI.")] = None,
    max_expected_false: Annotated[
        float | None,
        Option(metavar="N", help="Only contacts with at most this expected false in the archive. Default: all."),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME|BUNDLE", help="In place of DIR: the network to export as ONNX.")
    ] = None,
    prf: Annotated[
        float | None, Option(metavar="HZ", help="The pulse rate that a radar model is exported for.")
    ] = None,
    carrier: Annotated[float | None, Option(metavar="HZ", help="That radar's carrier. Default: 9.39e9.")] = None,
) -> None:
    """Write a scan's contacts for a map, a spreadsheet or a chart plotter; or a model as ONNX."""
    if folder is not None and model is None:
        if (prf, carrier) != (None, None) or out.lower().endswith(".onnx"):
            raise UsageError(
                f"{folder}: --prf, --carrier and .onnx are for a model. To export one, give it as --model."
            )
        _export_contacts(locate(folder), locate(out), math.inf if max_expected_false is None else max_expected_false)
    elif model is not None and folder is None:
        if max_expected_false is not None:
            raise UsageError("--max-expected-false: it is for a scan's contacts, and a model has none. Leave it out.")
        _export_model(model, locate(out), prf, carrier)
    else:
        raise UsageError("export: it writes either contacts or a model. Give a scan's DIR, or else --model NAME.")


def _export_model(model: str, file: Place, prf: float | None, carrier: float | None) -> None:
    from clutterlib.scanning.onnx_export import export_model

    done = export_model(model, file, prf=prf, carrier=carrier)
    windows = done.windows
    if done.radar:
        takes = f"windows of {windows.length:,} pulses, every {windows.hop:,}, at {done.radar[0]:g} Hz"
    else:
        takes = f"records of {windows.length:,} baseband samples"
    say(f"{file}: {done.size / 1e6:.1f} MB, from iq to {' and '.join(done.outputs)}, for {takes}.")
    if done.difference is None:
        say("Not checked against the library, as onnxruntime is not installed.")
    else:
        say(f"Checked in ONNX Runtime: on noise its scores are within {done.difference:.1g} of the library's.")
    if done.radar and carrier is None:
        say(CARRIER_ASSUMED)
    if done.mismatch:
        say(f"This {done.mismatch}. So the file holds no thresholds: set one from your own clutter's scores.")


def _export_contacts(folder: Place, file: Place, most_expected_false: float) -> None:
    from clutterlib.tracking.export.exporting import export_contacts

    done = export_contacts(folder, file, most_expected_false)
    say(f"{file}: {counted(done.found, 'contact')} found, and {done.doubtful:,} doubtful.")
    if done.over_limit:
        say(f"Left out: {done.over_limit:,} over --max-expected-false.")
    if done.without_position:
        say(f"Left out: {done.without_position:,} with no range or azimuth, and so no position. A .csv holds them.")
    if done.failed:
        say(f"{done.failed:,} of {counted(done.recordings, 'recording')} failed in the scan; its report says why.")


@app.command()
def compare(
    before: Annotated[str, Argument(metavar="DIR", help="A scan's folder or URI.")],
    after: Annotated[str, Argument(metavar="DIR", help="Another scan of the same recordings.")],
) -> None:
    """List the contacts that the second scan has lost and gained."""
    from clutterlib.tracking.compare.comparing import compare_scans

    folders = locate(before), locate(after)
    comparison = compare_scans(*folders)
    first, second = comparison.first, comparison.second
    say(
        f"Contacts: {len(first.missed):,} lost, {len(second.missed):,} gained and {first.kept:,} kept, "
        f"in {counted(len(comparison.pairing.shared), 'recording')}."
    )
    _show_missed("Lost", first, *folders)
    _show_missed("Gained", second, *folders[::-1])
    _show_not_compared(comparison, folders)


def _show_missed(title: str, fates: "Fates", own: Place, other: Place) -> None:
    from clutterlib.cli.contact_tables import Columns, show_table
    from clutterlib.report.notation import format_expected

    last: Columns = {
        ("expected", "false"): lambda contact: format_expected(contact["expected_false_in_archive"]),
        ("in the", "other"): lambda contact: (
            "absent" if (theirs := contact["expected_false_in_other"]) is None else format_expected(theirs)
        ),
    }
    if len(fates.missed):
        say(f"{title}: found in {own}, and absent or doubtful in {other}")
        show_table(fates.missed, fates.recordings, last)


def _show_not_compared(comparison: "Comparison", folders: tuple[Place, Place]) -> None:
    pairing = comparison.pairing
    counts = []
    for side, fates in enumerate((comparison.first, comparison.second)):
        own, other = folders[side], folders[1 - side]
        counts += [
            (pairing.only_in[side], "recording", f"that only {own} holds"),
            (pairing.failed_in[side], "recording", f"that failed in {own}"),
            (fates.unscored, "contact", f"found in {own}, in recordings, cells or times that {other} didn't score"),
        ]
    counts.append((pairing.different, "recording", "with the same name and other samples"))
    if lines := [f" {counted(count, noun)} {why}" for count, noun, why in counts if count]:
        say("Not compared:")
        for line in lines:
            say(line)
