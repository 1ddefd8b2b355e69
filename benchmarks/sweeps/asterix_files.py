"""CAT240 as the standard lays it out, for what pycatzao can't write, and captures of it."""

import struct

import numpy as np


def record(cells, bits, counter, azimuth_deg, time_s, first_cell=0, duration_ns=50):
    """With item 040, blocks of 64 bytes, and a special-purpose field."""
    planes = np.asarray(cells, np.int64)[:, None] >> np.arange(bits)[::-1] & 1
    video = np.packbits(planes.ravel()).tobytes()
    blocks = -(-len(video) // 64)
    angle = round(azimuth_deg * 2**16 / 360)
    header = struct.pack(">HHII", (angle - 20) % 2**16, (angle + 20) % 2**16, first_cell, duration_ns)
    counts = bytes([0, bits.bit_length()]) + len(video).to_bytes(2) + len(cells).to_bytes(3) + bytes([blocks])
    ending = round(time_s * 128).to_bytes(3) + b"\x03ab"
    return b"\xeb\xaa\x01\x02\x02" + counter.to_bytes(4) + header + counts + video.ljust(64 * blocks, b"\0") + ending


def block(*records, category=240):
    return bytes([category]) + (3 + sum(map(len, records))).to_bytes(2) + b"".join(records)


def packets(payload, number, *, port=4000, mtu=1480, version=4):
    """One UDP datagram as IP packets."""
    datagram = struct.pack(">HHHH", 999, port, 8 + len(payload), 0) + payload
    for place in range(0, len(datagram), mtu):
        part, has_more = datagram[place : place + mtu], place + mtu < len(datagram)
        if version == 4:
            flags = has_more << 13 | place // 8
            yield struct.pack(">BBHHHBBH8x", 0x45, 0, 20 + len(part), number % 2**16, flags, 64, 17, 0) + part
        else:
            fragment = struct.pack(">BxHI", 17, place | has_more, number)
            yield struct.pack(">IHBB32x", 6 << 28, 8 + len(part), 44, 64) + fragment + part


def ethernet(packet, vlans=0):
    return bytes(12) + b"\x81\x00\x00\x05" * vlans + (b"\x08\x00" if packet[0] == 0x45 else b"\x86\xdd") + packet


def pcap(frames, order="<", link=1):
    """`frames` has each one's Unix time and content."""
    parts = [struct.pack(f"{order}IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 2**18, link)]
    for time_s, frame in frames:
        parts += [struct.pack(f"{order}IIII", *divmod(round(time_s * 1e6), 10**6), len(frame), len(frame)), frame]
    return b"".join(parts)


def pcapng(frames, order="<", link=1):
    def framed(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack(f"{order}II", kind, len(body) + 12) + body + struct.pack(f"{order}I", len(body) + 12)

    parts = [framed(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1))]
    parts.append(framed(1, struct.pack(f"{order}HHIHHB3x4x", link, 0, 0, 9, 1, 9)))  # in nanoseconds
    for time_s, frame in frames:
        ticks = divmod(round(time_s * 1e9), 2**32)
        parts.append(framed(6, struct.pack(f"{order}IIIII", 0, *ticks, len(frame), len(frame)) + frame))
    return b"".join(parts)
