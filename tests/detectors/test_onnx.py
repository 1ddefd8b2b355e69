"""The parts of an export that run in torch alone. tests/scanning/test_onnx_export.py runs whole graphs."""

import numpy as np
import pytest
import torch

from clutterlib.detectors.onnx.complex_parts import Complex, dft, inverse_dft
from clutterlib.detectors.onnx.tracing import RealTrace
from clutterlib.plugins import _BUILT_IN, FeaturesChoice
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.tile import RadarTile, SonarTile, WindowSpec
from tests.helpers import noise


def as_numpy(values):
    return values.real.numpy() + 1j * values.imag.numpy()


def replayed(function, *shape):
    """The trace's result and the function's, on other samples than were traced. They are whole counts."""
    example, counts = (3 * torch.randn(2, *shape, 2, generator=torch.Generator().manual_seed(0))).round()
    return RealTrace(function, example)(counts), function(torch.view_as_complex(counts.clone()))


# One product, two passes, a prime, a long prime, a long prime as a factor, and three levels of passes.
@pytest.mark.parametrize("length", [1, 7, 64, 525, 509, 1021, 2 * 523, 102_400])
def test_the_dft_equals_numpys(length):
    values = noise(length, 2, 3, length)
    close = {"atol": 1e-5 * np.sqrt(length), "rtol": 0}
    np.testing.assert_allclose(as_numpy(dft(Complex.of(values))), np.fft.fft(values), **close)
    np.testing.assert_allclose(as_numpy(inverse_dft(Complex.of(values))), np.fft.ifft(values, norm="forward"), **close)


def test_the_angle_equals_numpys_on_the_axes_and_at_either_zero():
    real, imag = torch.cartesian_prod(*[torch.tensor([-2.0, -0.0, 0.0, 1e-30, 3.0])] * 2).T
    np.testing.assert_allclose(Complex(real, imag).angle(), np.arctan2(imag.numpy(), real.numpy()), atol=1e-6)


@pytest.mark.parametrize("name", _BUILT_IN["features"])
def test_every_built_in_feature_has_a_real_form(name):
    features = FeaturesChoice(name=name).create()
    if features.kind == "radar":
        tile, window, shape = RadarTile(None, slice(None), 430.0, 5e9), WindowSpec(), (2, 2, 220)
    else:
        records = Records(40_000.0, 501, (6000.0, 20_000.0))
        tile, window, shape = SonarTile(None, slice(None), records), None, (2, 1, len(records.bins))
    torch.testing.assert_close(*replayed(tile.feature_map(features, window), *shape), atol=2e-4, rtol=1e-4)


def written_through_views(iq):
    out = torch.zeros(3, 12, dtype=torch.complex64) + iq[:, :1]
    out[:, 1::3] = iq[:, :4]
    out[-1].mul_(2j)
    out[:, 6:].sub_(iq[:, 6:].flip(1), alpha=2)
    return torch.view_as_real(out)


MIXER = torch.from_numpy(noise(0, 12, 5).astype(np.complex64))
PLUG_INS = {
    "pulse pairs": lambda iq: (iq[:, 1:] * iq[:, :-1].conj()).mean(-1).angle(),
    "offsets": lambda iq: (1 - (iq - iq.mean(-1, keepdim=True) + (1 + 2j)) + iq.real).imag,
    "division": lambda iq: (iq / (iq.roll(1, -1) + 0.5) / (iq.abs() + 1)).real,
    "matrices": lambda iq: (iq @ MIXER).abs() + (iq[None] @ iq.mH[None]).imag.sum(),
    "phasors": lambda iq: (
        (torch.exp(0.1j * iq) + torch.polar(iq.abs(), iq.real) * torch.complex(iq.imag, iq.real)).imag
    ),
    "two axes": lambda iq: torch.fft.fftshift(torch.fft.ifft2(iq, norm="ortho")).real,
    "real input": lambda iq: torch.fft.rfft(iq.abs()).imag.sum() + torch.fft.fft(iq.real, norm="forward").imag,
    "joined to real": lambda iq: torch.cat([iq, iq.abs()], 1).where(torch.arange(24) % 5 > 0, 1 + 1j).imag,
    "padding": lambda iq: torch.nn.functional.pad(iq, (1, 2), value=1).angle(),
    "views": written_through_views,
    "pools": lambda iq: torch.nn.functional.adaptive_max_pool2d(iq.real[None], (2, 5)),
}


@pytest.mark.parametrize("name", PLUG_INS)
def test_what_a_plug_in_may_do_with_complex_values_has_a_real_form(name):
    torch.testing.assert_close(*replayed(PLUG_INS[name], 3, 12), atol=1e-3, rtol=1e-5)


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda iq: iq.sin().real, "sin"),
        (lambda iq: torch.fft.irfft(iq), "_fft_c2r"),
    ],
)
def test_any_other_complex_operator_is_refused_by_name(function, named):
    with pytest.raises(NotImplementedError, match=named):
        replayed(function, 3, 12)
