"""The simulators. The limit is drawing one complex Gaussian for each sample, of which a sea needs several."""

from functools import partial

import numpy as np

from benchmarks.features.rows import clutter, compared, python
from clutterlib.simulate.radar.clips import Mix, clutter_clip, target_clip
from clutterlib.simulate.radar.processes import Radar, white
from clutterlib.simulate.radar.scene import Scene, simulate_scene
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.simulate.sonar.survey_line import SurveyLine, simulate_line

NOISE = "White noise of that size"
SAVE_NOISE = (
    "import sys, numpy as np; np.save(sys.argv[1], np.random.default_rng().standard_normal(int(sys.argv[2]), 'f4'))"
)


def rows(inputs):
    def beside_noise(feature, name, run, samples):
        return compared(feature, name, run, NOISE, partial(white, np.random.default_rng(0), (samples,)))

    def clips(make):
        return [make(np.random.default_rng(seed), Radar(4096, 1), Mix()) for seed in range(50)]

    for make in (clutter_clip, target_clip):
        yield beside_noise(make.__name__, "50 clips of 4,096 pulses", partial(clips, make), 50 * 4096)
    for radar in (
        Radar(inputs.scaled(131_072, 512), 14),
        Radar(2048, inputs.scaled(2000)),
        Radar(inputs.scaled(1_000_000, 512), 1, prf=20_000.0),
    ):
        name = f"{radar.pulses:,} pulses × {radar.cells:,} at {radar.prf / 1000:g} kHz"
        yield beside_noise(
            "simulate_scene", name, partial(simulate_scene, Scene(0, radar), ["HH"]), radar.pulses * radar.cells
        )
    for samples, pings in ((None, inputs.scaled(256, 4)), (1501, inputs.scaled(2000, 4))):
        line = SurveyLine(Setup(), pings=pings, ping_samples=samples)
        name = f"{pings:,} pings of {line.samples:,}"
        yield beside_noise("simulate_line", name, partial(simulate_line, line), pings * line.samples // 2)

    folder = inputs.new_folder()
    seconds = inputs.scaled(131)
    line = SurveyLine(Setup(), pings=inputs.scaled(256, 4))
    for kind, name, options, values in (
        (
            "radar",
            f"4 polarisations × 14 cells × {seconds} s",
            (f"--seconds={seconds}", "--out", folder / "scene.cdf"),
            8 * 14 * 1000 * seconds,
        ),
        (
            "sonar",
            f"{line.pings} pings of {line.samples:,}",
            (f"--pings={line.pings}", "--out", folder / "line.h5"),
            line.pings * line.samples,
        ),
    ):
        noise = partial(python, "-c", SAVE_NOISE, folder / "noise.npy", values)
        yield compared(
            f"clutter simulate {kind}",
            name,
            partial(clutter, "simulate", kind, *options),
            "A script that saves noise",
            noise,
        )
