"""What a scan left unscored: the blind zones that a sonar's every ping has, and the faults of a recording."""

from clutterlib.report.notation import Notation, cell_edges_m, format_length
from clutterlib.sensors.interface import Unscored
from clutterlib.storage.schemas import Summary

BLIND_ZONES = (Unscored.TRANSMIT.reason, Unscored.ROLL_OFF.reason)


def _entries(row: Summary) -> dict[str, str]:
    """Each reason that is no blind zone, with its count, such as "125 of 1,000 windows"."""
    parts = (entry.rpartition(": ") for entry in (row.get("unscored") or "").split("; ") if entry)
    return {reason: count for reason, _, count in parts if reason not in BLIND_ZONES}


def fault_counts(row: Summary) -> dict[str, int]:
    """The windows that were lost, by reason."""
    return {reason: int(count.split()[0].replace(",", "")) for reason, count in _entries(row).items()}


def faults_text(row: Summary) -> str:
    """The row's `unscored`, less the blind zones."""
    return "; ".join(f"{reason}: {count}" for reason, count in _entries(row).items())


def blind_zones_text(row: Summary, notation: Notation) -> str:
    """Such as "transmit pulse, 0.00 to 2.51 m". Each zone is given as far as it reaches in any ping or channel."""
    zones = []
    for reason in BLIND_ZONES:
        if own := [stretch for stretch in row["unscored_stretches"] if stretch["reason"] == reason]:
            first = min(stretch["first_cell"] for stretch in own)
            last = max(stretch["last_cell"] for stretch in own)
            place = f"cells {first} to {last}"
            if edges_m := cell_edges_m(row, first, last):
                place = "{} to {} m".format(*(format_length(edge_m, notation) for edge_m in edges_m))
            zones.append(f"{reason}, {place}")
    return "; ".join(zones)
