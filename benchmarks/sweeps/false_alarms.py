"""The realised rate of detections, over the rate asked, in scenes with nothing in them."""

import numpy as np

import clutterlib
from benchmarks.sweeps.painting import real_sea
from benchmarks.sweeps.plain_sea import PlainSea
from clutterlib.simulate.sweeps.scene import SweepScene


def streamed(recording: clutterlib.Recording, pfa: float):
    """Here most thresholds come from earlier turns than those that they judge."""
    spokes = recording.sweeps.read_spokes(slice(0, recording.pulses))
    stream = clutterlib.Stream(range_m=recording.range_m, pfa=pfa)
    return stream.push(recording.read_pings(), **spokes._asdict()).scores


def main(seed: int) -> None:
    kinds = {
        "WaMoS": [real_sea().recording],
        "Simulated": [SweepScene.drawn(np.random.default_rng((seed, 3, n)), sweeps=16).recording() for n in range(20)],
        "K shapes 0.5 to 20": [
            clutterlib.from_sweeps(**PlainSea(seed, sweeps=16, shape=shape).arrays()) for shape in (0.5, 2, 20)
        ],
    }
    for name, recordings in kinds.items():
        for pfa in (1e-2, 1e-3):
            scans = [clutterlib.scan(recording, pfa=pfa).scores.to_pandas() for recording in recordings]
            live = [np.mean(streamed(recording, pfa)["detected"]) for recording in recordings]
            zones = [own.groupby([own.cell > own.cell.median(), own.peak_azimuth_deg // 180]) for own in scans]
            rates = {
                "scan": [own.detected.mean() for own in scans],
                "its quarters": np.concatenate([own.detected.mean() for own in zones]),
                "stream": live,
            }
            spans = (f"{key} {min(own) / pfa:.2f} to {max(own) / pfa:.2f}" for key, own in rates.items())
            print(f"{name}, {pfa:g}:", "; ".join(spans), flush=True)
