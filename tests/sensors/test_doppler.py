import numpy as np

from clutterlib.sensors.radar.doppler import doppler_track
from clutterlib.simulate.radar.processes import Radar, speckle
from tests.helpers import noise, tone


def test_follows_a_swinging_line_beside_stronger_clutter():
    time_s = np.arange(8000) / 1000
    target = 0.4 * np.exp(-1j * 15 * 4 * np.cos(2 * np.pi * time_s / 4))
    sea = speckle(np.random.default_rng(0), Radar(8000), 1, 0.6)[0] * tone(70, 8000)
    at_s, hz = doppler_track(target + sea + 0.05 * noise(1, 8000), 1000)
    assert np.abs(hz - 15 * np.sin(2 * np.pi * at_s / 4)).mean() < 1.5


def test_keeps_the_sign_of_a_fast_boat():
    _, hz = doppler_track(tone(-733, 1024, 2000) + noise(2, 1024), 2000)
    assert np.abs(hz + 733).max() < 2
