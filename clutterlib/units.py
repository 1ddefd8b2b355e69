"""Conversions that every layer needs."""

SPEED_OF_LIGHT = 299_792_458.0  # m/s
IPIX_CARRIER_HZ = 9.39e9


def hz_per_mps(carrier_hz: float) -> float:
    """Doppler shift of a scatterer that closes at 1 m/s: 62.6 Hz at 9.39 GHz."""
    return 2 * carrier_hz / SPEED_OF_LIGHT


def nyquist_mps(prf: float, carrier_hz: float) -> float:
    """The fastest radial speed that doesn't alias."""
    return prf / 2 / hz_per_mps(carrier_hz)


def amplitude_of(level_db: float) -> float:
    """The amplitude ratio of a power ratio given in dB."""
    return float(10 ** (level_db / 20))
