"""The `echo` model on the real pings, beside the matched filter and CFAR."""

import numpy as np
from scipy import signal

import clutterlib
from benchmarks.echoes import rival
from benchmarks.echoes.tables import detected_of, level_for, print_table
from benchmarks.samples import samples_folder

PFA = 1e-2
CORK = (490, 660)  # samples of the matched filter's output
BANDS_HZ = {"10 to 30 kHz, as recorded": None, "17.5 to 22.5 kHz": (17.5e3, 22.5e3), "12 to 17 kHz": (12e3, 17e3)}
WEAKENED_DB = np.arange(3, -22, -1.5)


class Turntable:
    """The two airsas files. With `band_hz`, as a sweep over only that band would have recorded them."""

    def __init__(self, band_hz=None):
        empty, cork = (np.load(samples_folder("sonar") / f"airsas-20k-{name}.npz") for name in ("empty", "object"))
        self.rate, self.speed = float(empty["sample_rate"]), float(empty["sound_speed"])
        self.empty, self.cork, self.pulse = empty["pings"], cork["pings"], empty["pulse"]
        self.step = self.rate / 20e3
        if band_hz:
            narrow = signal.chirp(np.arange(100) / self.rate, band_hz[1], 1e-3, band_hz[0])
            narrow *= signal.windows.tukey(100, 0.1)
            wide = np.fft.rfft(self.pulse, 4096)
            response = np.fft.rfft(narrow, 4096) * wide.conj() / (np.abs(wide) ** 2 + 0.02 * np.abs(wide).max() ** 2)
            self.empty, self.cork = (self.filtered(pings, response) for pings in (self.empty, self.cork))
            self.pulse, self.step = narrow, self.rate / np.ptp(band_hz)
        self.reference, self.other = self.empty[:180], self.empty[180:]

    @staticmethod
    def filtered(pings, response):
        return np.fft.irfft(np.fft.rfft(pings, 4096) * response)[:, : pings.shape[1]]

    def scan(self, pings, with_reference=True):
        def opened(own):
            return clutterlib.from_array(own, sample_rate=self.rate, pulse=self.pulse, sound_speed=self.speed)

        return clutterlib.scan(opened(pings), reference=opened(self.reference) if with_reference else None, pfa=PFA)

    def detected(self, result):
        """The detections, (pings, gates), and each gate's middle in samples."""
        detected, range_m = detected_of(result)
        return detected, 2 * range_m / self.speed * self.rate

    def rival_detected(self, pings, middles, smoothing):
        """Its threshold is set as the product's is: by each half of the reference against the other."""
        power, reference = (rival.filtered_power(own, self.pulse) for own in (pings, self.reference))

        def scores(own, empty):
            return rival.by_gate(rival.by_range(own, empty, self.step, smoothing), middles)

        halves = np.vstack([scores(reference[:90], reference[90:]), scores(reference[90:], reference[:90])])
        return scores(power, reference) > np.quantile(halves, 1 - PFA)

    def cork_echoes(self):
        """Of every second ping, less the table's mean echo, and only in the samples that the cork's echo fills."""
        gate = np.zeros(self.cork.shape[1])
        gate[CORK[0] : CORK[1] + len(self.pulse)] = signal.windows.tukey(np.ptp(CORK) + len(self.pulse), 0.1)
        return (self.cork[::2] - self.empty.mean(axis=0)) * gate


def cork_share(detected, middles):
    return detected[:, (middles >= CORK[0]) & (middles <= CORK[1])].any(axis=1).mean()


def convincing(result):
    return [row for row in result.contacts.to_pylist() if row["expected_false"] < 0.01]


def turntable_rows(name, table):
    with_cork, without = table.scan(table.cork), table.scan(table.other)
    detected, middles = table.detected(with_cork)
    weakened = [table.other + table.cork_echoes() * 10 ** (db / 20) for db in WEAKENED_DB]
    shares = [cork_share(*table.detected(table.scan(pings))) for pings in weakened]
    pfa = table.detected(without)[0].mean()
    contacts = f"{len(convincing(with_cork))} and {len(convincing(without))}"
    yield name, "`echo`", f"{cork_share(detected, middles):.3f}", f"{pfa:.4f}", level_for(WEAKENED_DB, shares), contacts
    for smoothing in rival.SMOOTHING:
        found, false = (table.rival_detected(pings, middles, smoothing) for pings in (table.cork, table.other))
        shares = [cork_share(table.rival_detected(pings, middles, smoothing), middles) for pings in weakened]
        figures = f"{cork_share(found, middles):.3f}", f"{false.mean():.4f}", level_for(WEAKENED_DB, shares)
        yield name, f"CFAR over {smoothing:g} resolutions", *figures, ""
    with_cork, without = table.scan(table.cork, False), table.scan(table.empty, False)
    figures = f"{cork_share(*table.detected(with_cork)):.3f}", f"{table.detected(without)[0].mean():.4f}", ""
    yield name, "`echo`, no reference", *figures, f"{len(convincing(with_cork))} and {len(convincing(without))}"


def ek80_rows(name):
    file = samples_folder("sonar") / f"{name}.npz"
    result = clutterlib.scan(clutterlib.open(file))
    for row in sorted(convincing(result), key=lambda row: row["cell"]):
        span = (
            result.summary["first_range_m"] + row[key] * result.summary["cell_m"] for key in ("first_cell", "last_cell")
        )
        yield (
            name,
            f"{row['start_range_m']:.3f}",
            "{:.2f} to {:.2f}".format(*span),
            row["motion"] or "",
            f"{row['scr_db']:.0f}",
        )


def ek80_rival(name):
    """The separate stretches over the closed-form threshold for 1e-3 a gate, in Rayleigh clutter."""
    held = np.load(samples_folder("sonar") / f"{name}.npz")
    rate = float(held["sample_rate"])
    step = rate / np.ptp(clutterlib.open(samples_folder("sonar") / f"{name}.npz").sonar.band_hz)
    ratio = rival.along_range(rival.filtered_power(held["pings"], held["pulse"]), step, 1)[0]
    cells = 2 * rival.TRAINING
    peaks, _ = signal.find_peaks(ratio, cells * ((1e-3 / 4) ** (-1 / cells) - 1), distance=4 * step)
    return ", ".join(f"{range_m:.2f}" for range_m in peaks / rate * float(held["sound_speed"]) / 2)


def main():
    rows = [row for name, band in BANDS_HZ.items() for row in turntable_rows(name, Turntable(band))]
    heads = ("Band", "Detector", "Pd of the cork", "Realised Pfa", "Level for Pd 0.9", "Contacts, with and without")
    print_table(heads, rows)
    names = ("ek80-sphere", "ek80-fish")
    print_table(
        ("File", "Range, m", "Fills, m", "Motion", "SCR, dB"), [row for name in names for row in ek80_rows(name)]
    )
    for name in names:
        print(f"{name}: cell-averaging CFAR has peaks at {ek80_rival(name)} m")
