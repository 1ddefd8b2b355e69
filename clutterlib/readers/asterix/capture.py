"""The UDP datagrams in a pcap or pcapng file."""

import math
import struct
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

# The first four bytes of a pcap file, to its byte order and the seconds in a tick of its clock.
_PCAP = {
    b"\xd4\xc3\xb2\xa1": ("<", 1e-6),
    b"\xa1\xb2\xc3\xd4": (">", 1e-6),
    b"\x4d\x3c\xb2\xa1": ("<", 1e-9),
    b"\xa1\xb2\x3c\x4d": (">", 1e-9),
}
_PCAPNG = b"\x0a\x0d\x0d\x0a"
MARKS = (*_PCAP, _PCAPNG)
_INTERFACE, _SIMPLE_PACKET, _ENHANCED_PACKET = 1, 3, 6
_TIME_RESOLUTION = 9
_LARGEST_BLOCK_BYTES = 2**24
_ETHERNET = 1
# The bytes before the IP header on other links: loopback, raw IP, and Linux's "any" device.
_LINK_BYTES = {0: 4, 108: 4, 12: 0, 101: 0, 228: 0, 229: 0, 113: 16, 276: 20}
_VLAN_TAGS = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")
_UDP, _IPV6_FRAGMENT = 17, 44
_MOST_UNFINISHED = 64  # datagrams that wait for a fragment
_IPV4, _IPV6, _FRAGMENT = struct.Struct(">BxH2sHxB2x8s"), struct.Struct(">4xHBx32s"), struct.Struct(">BxH4s")

Extent = tuple[int, int]  # a first byte in the file, and a number of bytes
_Packet = tuple[int, float, bytes, int]  # the link's type, Unix time, content, and the place of that in the file


class Datagram(NamedTuple):
    content: bytes  # from the start of its UDP header
    extents: list[Extent]  # where that lies in the file
    time_s: float  # Unix time; NaN if it was not captured


class DamagedCaptureError(Exception):
    """Nothing after this place in the file can be found."""


def datagrams(file: BinaryIO, losses: Counter[str]) -> Iterator[Datagram]:
    """Each when it is whole. `losses` counts the packets that can't be used, by cause."""
    unfinished = dict[bytes, dict[int, tuple[bytes, int, bool]]]()
    is_pcapng = file.read(4) == _PCAPNG
    file.seek(0)
    for link, time_s, packet, offset in _pcapng_packets(file) if is_pcapng else _pcap_packets(file):
        if not (found := _udp_in(link, packet)):
            continue
        start, stop, identity, place, has_more = found
        if stop > len(packet):
            losses["that the capture cut short; capture with -s 0"] += 1
        elif not (place or has_more):
            yield Datagram(packet[start:stop], [(offset + start, stop - start)], time_s)
        else:
            fragments = unfinished.setdefault(identity, {})
            fragments[place] = packet[start:stop], offset + start, has_more
            if whole := _joined(fragments, time_s):
                del unfinished[identity]
                yield whole
            elif len(unfinished) > _MOST_UNFINISHED or len(fragments) > 256:
                del unfinished[identity if len(fragments) > 256 else next(iter(unfinished))]


def _joined(fragments: dict[int, tuple[bytes, int, bool]], time_s: float) -> Datagram | None:
    parts, extents, place, has_more = [], [], 0, True
    while has_more:
        if place not in fragments or not fragments[place][0]:
            return None
        part, offset, has_more = fragments[place]
        parts.append(part)
        extents.append((offset, len(part)))
        place += len(part)
    return Datagram(b"".join(parts), extents, time_s)


def _udp_in(link: int, packet: bytes) -> tuple[int, int, bytes, int, bool] | None:
    """Where a packet's share of a datagram starts and stops, the datagram's identity, the share's place in it, and
    whether more follows."""
    if link == _ETHERNET:
        at = 14
        while packet[at - 2 : at] in _VLAN_TAGS:
            at += 4
    elif (at := _LINK_BYTES.get(link, -1)) < 0:
        return None
    if len(packet) >= at + 20 and packet[at] >> 4 == 4:
        first, length, number, flags, protocol, addresses = _IPV4.unpack_from(packet, at)
        if protocol == _UDP:
            return at + 4 * (first & 15), at + length, addresses + number, 8 * (flags & 0x1FFF), bool(flags & 0x2000)
    elif len(packet) >= at + 48 and packet[at] >> 4 == 6:
        length, protocol, addresses = _IPV6.unpack_from(packet, at)
        if protocol == _UDP:
            return at + 40, at + 40 + length, b"", 0, False
        inner, flags, number = _FRAGMENT.unpack_from(packet, at + 40)
        if protocol == _IPV6_FRAGMENT and inner == _UDP:
            return at + 48, at + 40 + length, addresses + number, flags & 0xFFF8, bool(flags & 1)
    return None


def _whole(file: BinaryIO, size: int, offset: int) -> bytes:
    if not 0 <= size <= _LARGEST_BLOCK_BYTES:
        raise DamagedCaptureError(f"the capture is damaged at byte {offset:,}, and is read up to there")
    if len(content := file.read(size)) < size:
        raise DamagedCaptureError(f"the capture ends within the packet at byte {offset:,}")
    return content


def _pcap_packets(file: BinaryIO) -> Iterator[_Packet]:
    header = _whole(file, offset := 24, 0)
    order, tick_s = _PCAP[header[:4]]
    link = struct.unpack_from(f"{order}I", header, 20)[0] & 0xFFFF
    record = struct.Struct(f"{order}IIII")
    while head := file.read(16):
        seconds, ticks, size, sent = record.unpack(head if len(head) == 16 else _whole(file, 1, offset))
        yield link, seconds + ticks * tick_s, _whole(file, size if size <= sent else -1, offset), offset + 16
        offset += 16 + size


def _pcapng_packets(file: BinaryIO) -> Iterator[_Packet]:
    order, offset = "<", 0
    interfaces = list[tuple[int, float]]()  # each one's link, and the seconds in a tick of its clock
    while head := file.read(12):
        head += _whole(file, 12 - len(head), offset)
        if head.startswith(_PCAPNG):
            order, interfaces = "<" if head[8] == 0x4D else ">", []
        kind, size = struct.unpack_from(f"{order}II", head)
        block = head + _whole(file, size - 12, offset)
        if block[-4:] != head[4:8]:
            _whole(file, -1, offset)
        if kind == _INTERFACE and size >= 20:
            interfaces.append((struct.unpack_from(f"{order}H", block, 8)[0], _tick_s(block, order)))
        elif kind == _ENHANCED_PACKET and size >= 32:
            interface, high, low, length = struct.unpack_from(f"{order}IIII", block, 8)
            if interface < len(interfaces):
                link, tick_s = interfaces[interface]
                yield link, (high << 32 | low) * tick_s, block[28 : 28 + length], offset + 28
        elif kind == _SIMPLE_PACKET and interfaces:
            yield interfaces[0][0], math.nan, block[12:-4], offset + 12
        offset += size


def _tick_s(interface: bytes, order: str) -> float:
    at = 16
    while at + 8 < len(interface):
        code, length = struct.unpack_from(f"{order}HH", interface, at)
        if code == _TIME_RESOLUTION:
            return (2.0 if interface[at + 4] & 0x80 else 10.0) ** -(interface[at + 4] & 0x7F)
        at += 4 + length + -length % 4
    return 1e-6
