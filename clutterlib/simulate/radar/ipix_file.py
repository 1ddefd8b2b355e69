"""Writing a scene as a Dartmouth IPIX file, with its truth table beside it."""

from pathlib import Path

import netCDF4
import numpy as np

from clutterlib.errors import UsageError
from clutterlib.readers.formats import ipix
from clutterlib.sensors.truth import Label
from clutterlib.simulate.radar.scene import Scene, simulate_scene
from clutterlib.simulate.truth_file import check_replaceable, write_truth
from clutterlib.storage.atomic import publish


def write_scene(scene: Scene, path: Path) -> tuple[Label, ...]:
    """Simulates `scene` into `path` and its truth table. It replaces only an earlier simulated scene."""
    if path.suffix.lower() != ".cdf":
        raise UsageError(f"{path}: a scene is an IPIX file. Give --out a name that ends in .cdf.")
    check_replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    counts, labels = simulate_scene(scene)
    publish(path, _as_netcdf(scene, counts, labels))
    write_truth(path, labels)
    return labels


def _as_netcdf(scene: Scene, counts: dict[str, np.ndarray], labels: tuple[Label, ...]) -> bytes:
    radar = scene.radar
    # (transmit, cells, pulses, like I Q and cross I Q)
    adc = np.stack([np.concatenate([counts[like], counts[cross]], -1) for like, cross in (("HH", "HV"), ("VV", "VH"))])
    variables: list[tuple[str, str, tuple[str, ...], object, str, str]] = [
        ("RF_frequency", "f4", (), radar.carrier / 1e9, "GHz", "Carrier"),
        ("Pulse_length", "f4", (), 2 * radar.cell_m / 0.15, "nanoseconds", "Pulse length"),
        ("PRF", "f4", (), radar.prf, "Hertz", "Pulse rate for each polarisation"),
        (
            "Unambig_velocity",
            "f4",
            (),
            3e8 * radar.prf / 4 / radar.carrier,
            "metres per second",
            "Nyquist velocity",
        ),
        ("range", "f4", ("nrange",), radar.range_m, "metres", "Near edge of each cell"),
        ("azimuth_angle", "f4", ("nsweep",), 128.9, "degrees", "Antenna azimuth"),
        ("elevation_angle", "f4", ("nsweep",), 359.7, "degrees", "Antenna elevation"),
        ("radar_lat", "f4", (), 0.0, "degrees", "Latitude, north"),
        ("radar_lon", "f4", (), 0.0, "degrees", "Longitude, west"),
        ("radar_elev", "f4", (), 30.0, "metres", "Height over the sea"),
        ("antenna_beamwidth", "f4", (), ipix.BEAMWIDTH_DEG, "degrees", "Beamwidth at 3 dB"),
        ("antenna_gain", "f4", (), 45.7, "dB", "Antenna gain"),
        *(
            (f"{receiver}_stc_{stage}", "f4", (), volts, "volts", "Gain control")
            for stage, volts in (("RF", 0.0), ("IF", 0.84961))
            for receiver in ("like", "cross")
        ),
        ("decimation", "i2", (), 1, "none", "Range decimation"),
        *((name, "i2", (), index, " ", "Index along nadc") for index, name in enumerate(ipix.ADC_VARIABLES)),
        (
            "adc_data",
            "i1",
            ("nsweep", "ntxpol", "nrange", "nadc"),
            adc.transpose(2, 0, 1, 3).view(np.int8),
            "ADC output",
            "Unsigned counts, typed as signed bytes",
        ),
    ]
    file = netCDF4.Dataset("scene", "w", format="NETCDF3_CLASSIC", memory=adc.size)
    file.setncatts(
        {
            "Organization": "clutterlib",
            "Instrument_name": "Simulated radar, in the IPIX layout",
            "Campaign": "Simulated",
            "Site": f"{scene.sea} sea, seed {scene.seed}",
            "TX_polarization": "A",
            "NetCDF_file_name": f"simulated_{scene.seed}.cdf",
            "NetCDF_creation_routine": "clutter simulate radar",
            ipix.TRUTH_ATTRIBUTE: ipix.LABELS.dump_json(labels).decode(),
        }
    )
    for name, length in (("nrange", radar.cells), ("nsweep", radar.pulses), ("ntxpol", 2), ("nadc", 4)):
        file.createDimension(name, length)
    for name, dtype, dimensions, _, units, long_name in variables:
        file.createVariable(name, dtype, dimensions).setncatts({"units": units, "long_name": long_name})
    for name, _, _, value, _, _ in variables:
        file[name][...] = value
    return bytes(file.close())
