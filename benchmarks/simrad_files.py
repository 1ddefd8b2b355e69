"""Writes small `.raw` files as a Simrad EK60 and EK80 would, for echopype to read."""

import struct
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np
from scipy import signal

START = datetime(2021, 5, 7, 9, 30, tzinfo=UTC)
SOUND_SPEED = 1480.0
RECEIVER_HZ = 1.5e6


@dataclass
class Channel:
    """A transducer with one target. `form` is FM or CW, for complex samples, or power."""

    khz: int
    form: str
    sweep_hz: tuple[float, float] | None = None
    pulse_s: float = 0.001024
    decimations: tuple[int, int] = (6, 2)
    samples: int = 1500
    target_m: float = 5.0
    quadrants: int = 4
    offset: int = 0  # the number of the first sample that is kept
    times_s: tuple[float, ...] = (0.0, 0.5, 1.0, 1.5)
    changes: dict[int, dict] = field(default_factory=dict)  # what differs in the ping of this number

    @property
    def id(self):
        return f"WBT {900_000 + self.khz}-15 ES{self.khz}-7C"

    @property
    def interval_s(self):
        return np.prod(self.decimations) / RECEIVER_HZ

    @property
    def band_hz(self):
        return self.sweep_hz or (1e3 * self.khz,) * 2

    def filters(self):
        """Complex band-passes about the band's middle, one for each stage."""
        for taps, rate, width in (
            (47, RECEIVER_HZ, 0.4 / self.decimations[0]),
            (31, RECEIVER_HZ / self.decimations[0], 0.45 / self.decimations[1]),
        ):
            yield signal.firwin(taps, width, fs=1) * np.exp(2j * np.pi * np.mean(self.band_hz) / rate * np.arange(taps))

    def received(self, rng):
        """The target's echo in noise, through the receiver's filters, which leave the carrier aliased."""
        total = self.offset + self.samples
        since_s = np.arange(total * np.prod(self.decimations)) / RECEIVER_HZ - 2 * self.target_m / SOUND_SPEED
        echo = signal.chirp(since_s, self.band_hz[0], self.pulse_s, self.band_hz[1])
        volts = echo * (since_s >= 0) * (since_s < self.pulse_s) + 0.01 * rng.normal(size=len(echo))
        for taps, step in zip(self.filters(), self.decimations, strict=True):
            volts = signal.upfirdn(taps, volts, down=step)
        return volts[self.offset : total]

    def power_counts(self, rng):
        since_s = (self.offset + np.arange(self.samples)) * self.interval_s - 2 * self.target_m / SOUND_SPEED
        power = 1e-9 * rng.exponential(size=self.samples) + 1e-5 * (since_s >= 0) * (since_s < self.pulse_s)
        return np.rint(256 * np.log2(power)).astype("<i2").tobytes()


def _datagram(kind, time_s, body):
    ticks = (int(START.timestamp()) + 11_644_473_600) * 10**7 + round(time_s * 1e7)  # from the year 1601
    content = struct.pack("<4sQ", kind, ticks) + body
    return struct.pack("<l", len(content)) + content + struct.pack("<l", len(content))


def _tag(name, inner="", **attributes):
    listed = " ".join(f'{key}="{value}"' for key, value in attributes.items())
    return f"<{name} {listed}>{inner}</{name}>"


def _pings(channels):
    """In order of time: the channel's number, the time, and its settings for that ping."""
    pings = [
        (number, time_s, replace(channel, **channel.changes.get(ping, {})))
        for number, channel in enumerate(channels, start=1)
        for ping, time_s in enumerate(channel.times_s)
    ]
    return sorted(pings, key=lambda ping: ping[1])


def write_ek60(path, channels, sound_speed=lambda time_s: SOUND_SPEED):
    rng = np.random.default_rng(0)
    content = struct.pack("<128s128s128s30s98sl", b"survey", b"", b"ER60", b"2.4.3", b"", len(channels))
    for channel in channels:
        name = f"GPT {channel.khz:3} kHz 009072033fa2 1-1 ES{channel.khz}".encode()
        content += struct.pack("<128slf", name, 1, 1e3 * channel.khz).ljust(320, b"\0")
    datagrams = [_datagram(b"CON0", 0, content)]
    for number, time_s, own in _pings(channels):
        settings = (0, 1e3 * own.khz, 1000, own.pulse_s, 2400, own.interval_s, sound_speed(time_s), 0.01, 0, 0, 0, 8, 0)
        header = struct.pack("<hh13fh6sll", number, 1, *settings, 0, b"", own.offset, own.samples)
        datagrams.append(_datagram(b"RAW0", time_s, header + own.power_counts(rng)))
    path.write_bytes(b"".join(datagrams))


def _configuration(channels):
    def transceiver(channel):
        transducer = _tag(
            "Transducer",
            TransducerName="ES",
            SerialNumber=1,
            Frequency=1e3 * channel.khz,
            BeamType=1,
            Gain="25;25",
            SaCorrection="0;0",
        )
        own = _tag("Channel", transducer, ChannelID=channel.id, ChannelIdShort="ES", PulseDuration="0.000512;0.001024")
        return _tag(
            "Transceiver",
            _tag("Channels", own),
            SerialNumber=channel.khz,
            Impedance=5400,
            RxSampleFrequency=RECEIVER_HZ,
            TransceiverType="WBT",
            TransceiverSoftwareVersion="2.20",
        )

    header = _tag("Header", ApplicationName="EK80", Version="2.0.0")
    return _tag("Configuration", header + _tag("Transceivers", "".join(map(transceiver, channels))))


def write_ek80(path, channels):
    rng = np.random.default_rng(0)
    environment = _tag("Environment", Depth=50, Acidity=8, Salinity=35, SoundSpeed=SOUND_SPEED, Temperature=8)
    datagrams = [_datagram(b"XML0", 0, text.encode()) for text in (_configuration(channels), environment)]
    for channel in channels:
        for stage, (taps, step) in enumerate(zip(channel.filters(), channel.decimations, strict=True), start=1):
            header = struct.pack("<h2s128shh", stage, b"", channel.id.encode(), len(taps), step)
            datagrams.append(_datagram(b"FIL1", 0, header + taps.astype("<c8").tobytes()))
    for _, time_s, own in _pings(channels):
        is_swept = own.form == "FM"
        low, high = own.band_hz
        frequencies = {"FrequencyStart": low, "FrequencyEnd": high} if is_swept else {"Frequency": low}
        settings = _tag(
            "Channel",
            ChannelID=own.id,
            ChannelMode=0,
            PulseForm=int(is_swept),
            PulseDuration=own.pulse_s,
            SampleInterval=own.interval_s,
            TransmitPower=100,
            Slope=0.02,
            **frequencies,
        )
        if own.form == "power":
            kind, samples = 1, own.power_counts(rng)
        else:
            quadrants = np.stack([own.received(rng) for _ in range(own.quadrants)], axis=1)
            kind, samples = own.quadrants << 8 | 8, quadrants.astype("<c8").tobytes()
        header = struct.pack("<128sh2sll", own.id.encode(), kind, b"", own.offset, own.samples)
        datagrams.append(_datagram(b"XML0", time_s, _tag("Parameter", settings).encode()))
        datagrams.append(_datagram(b"RAW3", time_s, header + samples))
    path.write_bytes(b"".join(datagrams))
