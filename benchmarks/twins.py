"""The twins of a scene, as radars with other waveforms would record it: `python -m benchmarks.twins [PART…]`.

The parts are `coherent`, `sidelobes`, `amplitude` and `speed`. No twin shares code with the product: pulses are
convolved, a beat signal is mixed from the transmitted sweep, and the sea is sampled at the true uneven times.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml
from scipy import signal

import clutterlib
from benchmarks import other_sea, samples
from benchmarks.other_sea import CARRIER, PRF, SEA_POWER, WAVELENGTH_M, noise
from clutterlib.detectors.bundle import load_bundle
from clutterlib.detectors.design import Design
from clutterlib.sensors.tile import RadarTile
from clutterlib.training.amplitude_model import DESIGN

LIGHT = 299_792_458.0
BANDWIDTH = 20e6
CELL_M = LIGHT / 2 / BANDWIDTH
CHIRP_S = 5e-6
SWEEP_S = 0.8e-3
FINER = 20  # steps of the sea in a mean interval
STAGGERS = {"±15%": [17, 23, 20, 18, 22], "2:3": [16, 24], "slow": [17] * 4 + [23] * 4}  # in those steps
DC = 30 - 20j
PFA = 1e-3
TARGET_SPACING = 12  # cells


def chirp(time_s, duration_s=CHIRP_S, direction="up"):
    """At baseband, from time 0."""
    slope = BANDWIDTH / duration_s * (1 if direction == "up" else -1)
    return np.exp(1j * np.pi * slope * (time_s - duration_s / 2) ** 2) * ((time_s >= 0) & (time_s < duration_s))


def chirp_keys(oversampling=1, direction="up"):
    rate = oversampling * BANDWIDTH
    return {"chirp": {"bandwidth": BANDWIDTH, "duration_s": CHIRP_S, "sample_rate": rate, "direction": direction}}


def uncompressed(scene, pulse, oversampling=1):
    """From (pulses, cells) to (pulses, samples). With a pulse of unit energy, noise keeps its level in compression."""
    spaced = np.zeros((len(scene), (scene.shape[1] - 1) * oversampling + 1), complex)
    spaced[:, ::oversampling] = scene
    return signal.fftconvolve(spaced, pulse[None] / np.linalg.norm(pulse), axes=1)


def beat(scene, range_m, count, direction="up"):
    """The sweep times the conjugate of its echoes: (pulses, `count` samples). Each echo's phase is the scene's."""
    time_s = np.arange(count) * SWEEP_S / count
    slope = BANDWIDTH / SWEEP_S * (1 if direction == "up" else -1)
    sent, received = (
        np.pi * slope * (time_s - SWEEP_S / 2 - delay) ** 2 for delay in (0, 2 * range_m[:, None] / LIGHT)
    )
    return scene.conj() @ np.exp(1j * (sent - received)) / np.sqrt(count)


def fmcw_keys(count, **keys):
    return {"fmcw": {"bandwidth": BANDWIDTH, "duration_s": SWEEP_S, "sample_rate": count / SWEEP_S, **keys}}


def opened(folder, keys, **arrays):
    """As a user would: from a file, and a site file with these keys."""
    folder = Path(folder)
    np.savez(folder / "twin.npz", **arrays)
    (folder / "site.yaml").write_text(yaml.safe_dump({"carrier": CARRIER} | keys))
    return clutterlib.open(folder / "twin.npz", radar=folder / "site.yaml")


def float_echo(rng, time_s):
    """Of unit power. It bobs on two waves, and fades by a few decibels."""
    sway = sum(0.12 * np.sin(2 * np.pi * (time_s / rng.uniform(3, 8) + rng.random())) for _ in range(2))
    fading = 1 + 0.3 * np.sin(2 * np.pi * (time_s / rng.uniform(2, 5) + rng.random()))
    return fading / np.sqrt(1.045) * np.exp(-4j * np.pi * sway / WAVELENGTH_M)


def boat_echo(rng, time_s):
    """At any Doppler in the band. It is kept in its cell."""
    return float_echo(rng, time_s) * np.exp(2j * np.pi * rng.uniform(-0.45, 0.45) * PRF * time_s)


class Scene:
    """A sea with a target in every twelfth cell. `at` gives it at any pulse times, without the receiver's noise."""

    def __init__(self, sea, seed, scr_db, echo=float_echo):
        self.sea, self.seed, self.echo = sea.astype(np.complex64), seed, echo
        self.pulses, self.cells = sea.shape
        self.size = np.sqrt(np.mean(np.abs(sea) ** 2) + 1) * 10 ** (scr_db / 20)
        self.target_cells = np.arange(TARGET_SPACING // 2, self.cells, TARGET_SPACING)

    def at(self, steps=None):
        """`steps` are the pulses' times in twentieths of a millisecond. By default they are even."""
        if steps is None:
            steps, scene = FINER * np.arange(self.pulses), self.sea.astype(complex)
        else:
            fine = (signal.resample(cell, FINER * self.pulses) for cell in self.sea.T)
            scene = np.transpose([cell.take(steps, mode="wrap") for cell in fine]).astype(complex)
        rng = np.random.default_rng(self.seed)
        for cell in self.target_cells:
            scene[:, cell] += self.size * self.echo(rng, steps / FINER / PRF)
        return scene

    def received(self, echoes):
        return (echoes + noise(np.random.default_rng(self.seed + 1), *echoes.shape) + DC).astype(np.complex64)

    def tally(self, result, first_m=0.0):
        """Detections and windows, of the targets and then of the clutter two cells away or more."""
        scores = result.scores.to_pandas()
        place = scores.cell if scores.range_m.isna().all() else (scores.range_m - first_m) / CELL_M
        away = np.abs(place.to_numpy()[:, None] - self.target_cells).min(axis=1)
        is_clutter = (away > 1.9) & (place > -0.1) & (place < self.cells - 0.9)
        return np.array([(scores.detected[own].sum(), own.sum()) for own in (away < 0.1, is_clutter)]).ravel()


def coherent_twins(scene):
    """Each twin's name, site keys, arrays, and the range of the scene's first cell."""
    even = {"prf": PRF}
    clean = scene.at()
    yield "clean", even, {"iq": scene.received(clean)}, 0
    for name, oversampling in (("chirp", 1), ("chirp, sampled twice as fast", 2)):
        pulse = chirp(np.arange(round(CHIRP_S * BANDWIDTH * oversampling)) / BANDWIDTH / oversampling)
        yield name, even | chirp_keys(oversampling), {"iq": scene.received(uncompressed(clean, pulse, oversampling))}, 0
    code = np.array([1, 1, 1, 1, 1, -1, -1, 1, 1, -1, 1, -1, 1.0])
    replica = {"replica": {"sample_rate": BANDWIDTH, "i": code.tolist()}}
    yield "Barker code, by its replica", even | replica, {"iq": scene.received(uncompressed(clean, code))}, 0
    count = 2 * scene.cells + 2
    mixed = beat(clean, CELL_M * (1 + np.arange(scene.cells)), count)
    yield "FMCW, complex", even | fmcw_keys(count, beat="positive"), {"iq": scene.received(mixed)}, CELL_M
    yield "FMCW, real", even | fmcw_keys(count), {"iq": scene.received(np.sqrt(2) * mixed).real}, CELL_M
    for name, pattern in STAGGERS.items():
        steps = np.append(0, np.resize(pattern, scene.pulses - 1).cumsum())
        keys = {"pulse_intervals_s": [step / FINER / PRF for step in pattern]}
        yield f"stagger, {name}", keys, {"iq": scene.received(scene.at(steps))}, 0
    steps = np.append(0, np.random.default_rng(scene.seed).integers(16, 25, scene.pulses - 1).cumsum())
    yield (
        "jitter ±20%, by the file's times",
        {},
        {"iq": scene.received(scene.at(steps)), "time_s": steps / FINER / PRF},
        0,
    )


def real_sea(name, cells, seed):
    """Stretches of 16 s of one real cell, side by side, as loud as the other sea."""
    iq = samples.load_sample(name)
    iq = np.roll(iq - iq.mean(), 4000 * seed)
    # The receiver's imbalance is taken out first, as compression would not leave it as it is.
    white = np.linalg.solve(np.linalg.cholesky(np.cov(iq.real, iq.imag)), [iq.real, iq.imag])
    return samples.as_cells(np.array([1, 1j]) @ white * np.sqrt(SEA_POWER / 2), cells).T


def scene_sets(k_db, noise_db, real_db):
    yield "K sea", [Scene(other_sea.sea(seed, 32, 36)[0], seed, k_db) for seed in range(4)]
    yield "noise, boats", [Scene(np.zeros((32_000, 36)), seed, noise_db, boat_echo) for seed in range(0, 12, 2)]
    if samples.samples_folder():
        seas = ((name, seed) for name in samples.CLEAN_CLUTTER for seed in range(4))
        yield "real IPIX", [Scene(real_sea(name, 8, seed), seed, real_db) for name, seed in seas]


def print_tallies(title, tallies):
    print(f"\n{title}: Pfa {PFA:g} asked, 2 s a decision")
    for name, (hits, targets, alarms, clutter, seconds) in tallies.items():
        print(f"  {name:34} Pd {hits / targets:.3f}  Pfa {alarms / clutter:.5f}  {seconds:5.1f} s of CPU", flush=True)


def coherent(folder):
    for title, scenes in scene_sets(k_db=-13, noise_db=-13.5, real_db=-12):
        tallies = {}
        for scene in scenes:
            for name, keys, arrays, first_m in coherent_twins(scene):
                recording = opened(folder, keys, **arrays)
                began = time.process_time()
                result = clutterlib.scan(recording, pfa=PFA)
                seconds = time.process_time() - began
                tallies[name] = tallies.get(name, 0) + np.append(scene.tally(result, first_m), seconds)
        print_tallies(title, tallies)


def sidelobes(folder):
    """One strong echo between two cells, made from the analogue pulse. Any second contact is false."""
    print("\nOne strong echo: the contacts under 0.01, and the nearest one's error in range")
    sea, time_s = other_sea.sea(1, 24, 120)
    echo_m = 60.4 * CELL_M
    echoes = {"float": float_echo(np.random.default_rng(0), time_s), "rock": np.ones(len(time_s))}
    for kind, scr_db in ((kind, scr_db) for kind in echoes for scr_db in (5, 15, 30, 45, 60)):
        echo = np.sqrt(SEA_POWER) * 10 ** (scr_db / 20) * echoes[kind][:, None]
        twins = {}
        for oversampling in (1, 2):
            rate = oversampling * BANDWIDTH
            pulse = chirp(np.arange(round(CHIRP_S * rate)) / rate)
            raw = uncompressed(sea, pulse, oversampling)
            raw += echo * chirp(np.arange(raw.shape[1]) / rate - 2 * echo_m / LIGHT) / np.linalg.norm(pulse)
            twins[f"chirp ×{oversampling}"] = chirp_keys(oversampling), raw
        twins["FMCW"] = fmcw_keys(242), beat(np.hstack([sea, echo]), np.append(CELL_M * np.arange(1, 121), echo_m), 242)
        cells = []
        for name, (keys, raw) in twins.items():
            iq = (raw + noise(np.random.default_rng(1), *raw.shape) + DC).astype(np.complex64)
            contacts = clutterlib.scan(opened(folder, keys | {"prf": PRF}, iq=iq)).contacts.to_pandas()
            errors_m = contacts.start_range_m[contacts.expected_false < 0.01] - echo_m
            cells.append(f"{name}: {len(errors_m)}, {errors_m.abs().min():.1f} m")
        print(f"  {kind:5} {scr_db:2} dB   " + "   ".join(cells), flush=True)


def print_rivals(scenes):
    """Each scene's threshold is set by its true clutter, so that all detectors have the same realised rate."""
    detectors = {"shipped": load_bundle("amplitude").detector("cpu").score}
    for name in ("ca-cfar", "os-cfar", "hurst"):
        design = Design(**dict(DESIGN) | {"detector": name, "example_shape": (1,)})
        detectors[name] = design.build({}, "cpu").score

    def steadiness(tile):
        cut = DESIGN.window.at(PRF).cut(tile.iq[0].real)
        return np.log(cut.mean(axis=-1) / cut.std(axis=-1))

    pds = {name: [] for name in (*detectors, "mean over deviation")}
    for scene in scenes:
        video = next(amplitude_twins(scene))[2]
        tile = RadarTile(video.T[None].astype(np.complex64), slice(None), PRF, CARRIER)
        away = np.abs(np.arange(scene.cells)[:, None] - scene.target_cells).min(axis=1)
        for own, score in zip(pds.values(), [*detectors.values(), steadiness], strict=True):
            means = np.lib.stride_tricks.sliding_window_view(score(tile), 13, axis=1).mean(axis=-1)
            own.append(np.mean(means[away == 0] > np.quantile(means[away > 1], 0.99)))
    print("  Pd at a realised Pfa of 0.01: " + ", ".join(f"{name} {np.mean(own):.3f}" for name, own in pds.items()))


def amplitude_twins(scene):
    iq = scene.at()
    video = np.abs(scene.received(iq) - DC)
    turned = iq * np.exp(2j * np.pi * np.random.default_rng(0).random((len(iq), 1)))
    yield "amplitude", {"samples": "amplitude"}, video
    yield "magnetron", {"samples": "random_phase"}, scene.received(turned)
    counts = np.clip(np.rint(40 * np.log10(video) + 40), 0, 255).astype(np.uint8)
    yield "8-bit log video", {"samples": "db", "db_per_count": 0.5}, counts


def amplitude(folder):
    for title, scenes in scene_sets(k_db=0, noise_db=-9, real_db=0):
        tallies = {}
        for scene in scenes:
            for name, keys, video in amplitude_twins(scene):
                recording = opened(folder, keys | {"prf": PRF}, video=video)
                began = time.process_time()
                result = clutterlib.scan(recording, pfa=PFA)
                tallies[name] = tallies.get(name, 0) + np.append(scene.tally(result), time.process_time() - began)
        print_tallies(f"{title}, without phase", tallies)
        print_rivals(scenes)
    if samples.samples_folder():
        print("\nSingle real cells without phase, by the model's own threshold: the share of windows detected")
        for name in (samples.TARGET, *samples.CLEAN_CLUTTER):
            iq = samples.load_sample(name)
            recording = opened(folder, {"samples": "amplitude", "prf": PRF}, video=np.abs(iq - iq.mean()))
            shares = [clutterlib.scan(recording, pfa=pfa).scores["detected"].to_numpy().mean() for pfa in (1e-2, PFA)]
            print(f"  {name:16} {shares[0]:.4f} at 0.01, {shares[1]:.4f} at {PFA:g}")


def speed(folder):
    """Of a wide recording, whose cells make several slabs."""
    print("\n16 s of 2,048 samples at 1 kHz: seconds of CPU for a scan")
    counts = np.random.default_rng(0).normal(0, 100, (16_000, 2048, 2)).astype(np.int16)
    sweep = fmcw_keys(2048, beat="positive")
    stagger = {"pulse_intervals_s": [0.8e-3, 1.2e-3]}
    twins = {
        "clean": {},
        "chirp": chirp_keys(),
        "FMCW": sweep,
        "stagger": stagger,
        "magnetron": {"samples": "random_phase"},
    }
    for name, keys in twins.items():
        recording = opened(folder, keys | {"prf": PRF}, iq=counts)
        began = time.process_time()
        clutterlib.scan(recording)
        print(f"  {name:10} {time.process_time() - began:5.1f}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (coherent, sidelobes, amplitude, speed)}
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or parts:
            parts[part](scratch)
