"""The commands that take a scan's contacts elsewhere: to another tool, or beside another scan's."""

import math
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from clutterlib.cli.terminal import counted, say
from clutterlib.storage.locations import Place, locate

if TYPE_CHECKING:
    from clutterlib.tracking.compare.comparing import Comparison, Fates

app = typer.Typer()


@app.command()
def export(
    folder: Annotated[str, Argument(metavar="DIR", help="A scan's folder or URI.")],
    out: Annotated[str, Option(metavar="FILE", help="Ends in .geojson, .parquet (GeoParquet), .csv or .nmea (TLL).")],
    max_expected_false: Annotated[
        float | None,
        Option(metavar="N", help="Only contacts with at most this expected false in the archive. Default: all."),
    ] = None,
) -> None:
    """Write a scan's contacts for a map, a spreadsheet or a chart plotter."""
    from clutterlib.tracking.export.exporting import export_contacts

    file = locate(out)
    done = export_contacts(locate(folder), file, math.inf if max_expected_false is None else max_expected_false)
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
