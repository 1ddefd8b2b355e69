"""Default scans of seas and targets that the shipped model's simulator did not make."""

import argparse
import pkgutil
from itertools import product

import numpy as np
from scipy import signal

import clutterlib
from benchmarks import other_sea
from benchmarks.other_sea import CARRIER, PRF, calm_sea, echo_at, noise, share_detected, surge

BOAT_DB, BUOY_DB = 15, -10
BRIEFEST_CROSSING_S = 0.25
SECONDS, CELLS, BUOY_CELL, NEAREST_BOAT_CELL = 16, 40, 3, 8


def scan(iq, carrier=CARRIER, **options):
    return clutterlib.scan(clutterlib.from_array(iq, prf=PRF, carrier=carrier), **options)


def boats(make_sea, rng):
    for cell_m, speed_mps, acceleration in product((2, 3, 7.5, 15, 30), (0.5, 3, 7.9, 12, 18, 25), (0, 2, 4)):
        if cell_m / speed_mps < BRIEFEST_CROSSING_S:
            continue
        iq, time_s = make_sea(rng.integers(2**31), SECONDS, CELLS)
        buoy_m = BUOY_CELL * cell_m + surge(time_s, 0.4, 6)
        iq = iq + echo_at(buoy_m, BUOY_DB, CELLS, cell_m)
        period_s = rng.uniform(1.5, 4)
        travelled_m = speed_mps * time_s + surge(time_s, acceleration * (period_s / 2 / np.pi) ** 2, period_s)
        inbound = rng.random() < 0.5
        boat_m = (CELLS - 1) * cell_m - travelled_m if inbound else (NEAREST_BOAT_CELL + 1) * cell_m + travelled_m
        boat_m[boat_m < NEAREST_BOAT_CELL * cell_m] = -1e4  # it is gone before it nears the buoy
        alone, both = scan(iq), scan(iq + echo_at(boat_m, BOAT_DB, CELLS, cell_m))
        buoy_alone, buoy = (share_detected(result, time_s, buoy_m, cell_m) for result in (alone, both))
        print(
            f"{cell_m} m cells, {speed_mps} m/s, {acceleration} m/s²: "
            f"boat Pd {share_detected(both, time_s, boat_m, cell_m):.2f}; buoy {buoy:.2f}, alone {buoy_alone:.2f}",
            flush=True,
        )


def _realised(iq, carrier=CARRIER):
    """With 1e-2 asked: the Pfa on one window, and over 2 s."""
    results = (scan(iq, carrier, pfa=1e-2, integrate=seconds).summary for seconds in (0, 2))
    return [summary["detections"] / summary["windows"] for summary in results]


def calm(_, rng):
    for width_hz in (6, 8, 11, 15):
        rates = [
            _realised(calm_sea(rng.integers(2**31), 60, 1, centre_hz, width_hz, over_noise_db))
            for centre_hz, over_noise_db in product((-60, -20, -5, 0, 15, 40), (10, 20, 30, 40, 60, 100))
        ]
        print("σ {} Hz, the worst of {} seas: Pfa {:.3f}, {:.3f}".format(width_hz, len(rates), *np.max(rates, axis=0)))


def ac_coupled(_, rng):
    for order, corner_hz in product((1, 2, 4), (5, 20, 60, 150)):
        iq = signal.sosfilt(signal.butter(order, corner_hz, "high", fs=PRF, output="sos"), noise(rng, 60_000, 1), 0)
        print("order {}, {} Hz: Pfa {:.3f}, {:.3f}".format(order, corner_hz, *_realised(iq, 24e9)))


def no_carrier(_, rng):
    for carrier, cells in product((1.3e9, 3e9, 5.5e9, 24e9), (1, 3, 14)):
        least = []
        for width_hz, centre_hz in product((6, 12, 25), (-30, 0, 60)):  # as they would be at X band
            iq = calm_sea(rng.integers(2**31), 24, cells, centre_hz * carrier / CARRIER, width_hz * carrier / CARRIER)
            least += scan(iq, carrier=None).events["expected_false"].to_pylist()
        print(f"{carrier / 1e9:g} GHz, {cells} cells, 9 seas: least expected_false {min(least, default=np.inf):.2g}")


CASES = {"boats": boats, "calm": calm, "ac-coupled": ac_coupled, "no-carrier": no_carrier}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--sea", type=pkgutil.resolve_name, default=other_sea.sea, help="MODULE:FUNCTION, for boats")
    parser.add_argument("--seed", type=int, default=300_000)
    given = parser.parse_args()
    for case in given.cases:
        CASES[case](given.sea, np.random.default_rng(given.seed))


if __name__ == "__main__":
    main()
