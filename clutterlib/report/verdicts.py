"""The sentence that a page leads with: how many contacts were found, or why that isn't known."""

from collections import Counter

from clutterlib.report.notation import format_bearing, format_expected, format_length, format_range, format_span
from clutterlib.storage.schemas import Row

NOT_LINKED = (
    "Contacts have not been linked yet, so there are only events. "
    "A scan links them as it ends: if this one was stopped, or is from an earlier release, run it again."
)


def verdict(contacts: list[Row], found: int, *, is_index: bool) -> str:
    """`contacts` are those of a view, the least likely to be false first."""
    if not contacts:
        return "No contact was found."
    strongest = contacts[0]
    if not found:
        return (
            f"No contact stands clear of the clutter{' of the whole archive' * is_index}. "
            f"The strongest is {_described(strongest)}; "
            f"clutter alone would give about {format_expected(strongest['expected_false'])} as strong."
        )
    clutter = "the clutter of the whole archive" if is_index else "clutter"
    if found == 1:
        return f"1 contact that {clutter} is unlikely to explain: {_described(strongest)}."
    motions = Counter(contact["motion"] for contact in contacts[:found])
    counts = ", ".join(f"{count if count < found else 'all'} {motion}" for motion, count in motions.most_common())
    knows_all = None not in motions and motions.total() == found
    return f"{found:,} contacts that {clutter} is unlikely to explain{f': {counts}' * knows_all}."


def _in_plane(contact: Row, ranges: list[str]) -> str:
    """Such as "at 900 to 640 m on 045°, making 6.2 m/s towards 210°"."""
    place = f"at {' to '.join(ranges)} m on {format_bearing(contact['azimuth_deg'])}°"
    if contact["motion"] != "moving" or contact["course_deg"] is None:
        return place
    return f"{place}, making {contact['speed_mps']:.1f} m/s towards {format_bearing(contact['course_deg'])}°"


def _described(contact: Row) -> str:
    """Such as "floating in cell 7 (2679 m), 0.0 to 64.0 s"."""
    known = [contact[end] for end in ("start_range_m", "end_range_m") if contact[end] is not None]
    ends = list(dict.fromkeys(format_range(metres, contact) for metres in known))
    ranges = ends if contact["motion"] == "moving" else ends[:1]
    if contact["span_m"] and contact["motion"] != "moving":
        ranges = [format_length(edge_m, contact) for edge_m in contact["span_m"]]
    place = f"in cell {contact['cell']}" + f" ({' to '.join(ranges)} m)" * bool(ranges)
    if contact["in_plane"]:
        place = _in_plane(contact, ranges)
    if contact["recordings"] > 1:
        time = f"through {contact['recordings']:,} recordings"
    else:
        time = format_span(contact["start_s"], contact["end_s"], contact)
    return f"{contact['motion'] or ''} {place}, {time}".lstrip()
