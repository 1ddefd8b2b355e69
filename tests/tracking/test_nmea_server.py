"""Plotters are real sockets, and pynmeagps reads what they get."""

import io
import socket
import struct
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psutil
import pyarrow as pa
import pynmeagps
import pytest

import clutterlib
from clutterlib.storage.schemas import LIVE_CONTACTS, TRACKS
from clutterlib.tracking.export.nmea_server import MOST_PLOTTERS

START = datetime(2026, 5, 1, 12, tzinfo=UTC)


def update(fixes=(), ended=(), doubtful=(), **changes):
    """`fixes` holds (contact, second). A contact lies a thousandth of a degree further north each second."""
    tracks = [
        {"contact": contact, "recording": "stream", "time_s": second, "utc": START + timedelta(seconds=second)}
        | {"latitude": 44 + second / 1000, "longitude": -63.0 - contact / 100}
        | changes
        for contact, second in fixes
    ]
    contacts = [
        {"contact": contact, "expected_false": 0.5 if contact in doubtful else 1e-4, "state": "updated"}
        for contact in dict(fixes)
    ]
    contacts += [{"contact": contact, "expected_false": None, "state": "ended"} for contact in ended]
    return SimpleNamespace(
        contacts=pa.Table.from_pylist(contacts, LIVE_CONTACTS), tracks=pa.Table.from_pylist(tracks, TRACKS)
    )


def plotter_of(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)


def sentences_from(plotter):
    """All until the server hangs up. pynmeagps checks each checksum."""
    with plotter, plotter.makefile("rb") as file:
        content = file.read()
    read = list(pynmeagps.NMEAReader(io.BytesIO(content), quitonerror=pynmeagps.ERR_RAISE))
    assert b"".join(raw for raw, _ in read) == content
    return [message for _, message in read]


def test_a_contact_is_tracked_in_the_order_of_time_and_then_lost_where_it_was_last():
    with clutterlib.NmeaServer(0) as server:
        early = plotter_of(server)
        server.send(update([(1, 0), (1, 2), (2, 1)], doubtful=[2]))
        server.send(update())
        late = plotter_of(server)
        server.send(update([(2, 3)], ended=[1]))
    told = sentences_from(early)
    assert [(one.targetnum, one.status, one.time.second) for one in told] == [
        *((1, "T", 0), (2, "Q", 1), (1, "T", 2)),
        *((2, "T", 3), (1, "L", 2)),
        (2, "L", 3),  # as the server closes
    ]
    assert [one.targetlat for one in told] == pytest.approx([44 + one.time.second / 1000 for one in told], abs=1e-6)
    assert [str(one) for one in sentences_from(late)] == [str(one) for one in told[3:]]
    with pytest.raises(clutterlib.UsageError, match="closed"):
        server.send(update())


def test_streams_that_share_a_server_share_no_target_number():
    with clutterlib.NmeaServer(0) as server:
        plotter = plotter_of(server)
        server.send(update([(1, 0)]), "north")
        server.send(update([(1, 0), (2, 0)]), "south")
        server.lose("north")
        server.lose("one that never had a contact")
        server.send(update([(1, 1)], ended=[2, 1]), "south")
    told = [(one.targetnum, one.targetname, one.status) for one in sentences_from(plotter)]
    assert told == [
        *((1, "contact 1", "T"), (2, "contact 1", "T"), (3, "contact 2", "T")),
        (1, "contact 1", "L"),
        *((2, "contact 1", "Q"), (2, "contact 1", "L"), (3, "contact 2", "L")),
    ]


def test_a_stalled_and_a_vanished_plotter_cost_another_nothing():
    with clutterlib.NmeaServer(0) as server, socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.connect(("127.0.0.1", server.port))
        vanished, reader = plotter_of(server), plotter_of(server)
        reader.sendall(b"$GPGLL,4916.45,N,12311.12,W,225444,A*31\r\n")  # a plotter may talk, or close its own side
        reader.shutdown(socket.SHUT_WR)
        lines = reader.makefile("rb")
        for second in range(100):
            server.send(update([(contact, second) for contact in range(1, 100)]))
            assert all(pynmeagps.NMEAReader.parse(lines.readline()).targetnum == number for number in range(1, 100))
            if second == 3:
                vanished.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                vanished.close()
        stalled.settimeout(60)
        assert 0 < stalled.makefile("rb").read().count(b"\n") < 9900  # it ends, so the server has hung up
    reader.close()


def test_plotters_past_the_limit_are_turned_away():
    with clutterlib.NmeaServer(0) as server:
        plotters = [plotter_of(server) for _ in range(MOST_PLOTTERS + 2)]
        server.send(update([(1, 0)]))
    assert [len(sentences_from(plotter)) for plotter in plotters] == [2] * MOST_PLOTTERS + [0] * 2


def test_a_plotter_that_reconnects_through_a_quiet_spell_gets_the_first_contact():
    with clutterlib.NmeaServer(0) as server:
        for _ in range(5):  # more than the listener's backlog in all
            for _ in range(MOST_PLOTTERS + 2):
                socket.create_connection(("127.0.0.1", server.port), timeout=5).close()
            server.send(update())
        plotter = plotter_of(server)
        server.send(update([(1, 0)]))
    assert [one.status for one in sentences_from(plotter)] == ["T", "L"]


def test_it_listens_on_loopback_and_names_a_port_that_is_taken():
    with clutterlib.NmeaServer(0) as server:
        assert ("127.0.0.1", server.port) in [one.laddr for one in psutil.Process().net_connections("tcp")]
        for port in (server.port, 70_000):
            with pytest.raises(clutterlib.UsageError, match=f"127.0.0.1:{port}: can't listen there"):
                clutterlib.NmeaServer(port)


def test_a_contact_with_no_position_gives_a_warning_and_one_with_no_clock_an_empty_time():
    with clutterlib.NmeaServer(0) as server:
        plotter = plotter_of(server)
        with pytest.warns(UserWarning, match="`position`"):
            server.send(update([(1, 0)], ended=[1], latitude=None, longitude=None))
        server.send(update([(2, 0)], utc=None))
    assert [(one.targetnum, one.time, one.status) for one in sentences_from(plotter)] == [
        (2, "", "T"),
        (2, "", "L"),
    ]
