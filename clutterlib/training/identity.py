"""Keeps the identity of a stored run the same while the product gains settings.

A folder is matched to its job, and an evaluation names its runs, by the job's settings. A setting that is added later
counts only where it differs from its default, so that the runs of an earlier release are still recognised. That default
need not be what the release did: a resumed run goes on with today's defaults, such as new kinds of sea in `Mix`.
"""

from dataclasses import fields
from typing import Any

from pydantic import BaseModel

from clutterlib.plugins import Choice

# The settings that always count, by the class that holds them. A new class may be listed, but no list ever grows.
_FIRST_SETTINGS = {
    "Job": "format_version seed pfa data split model window detector features simulation sonar seabed transfer "
    "training compute search evaluate",
    "Data": "paths labels pols radar prf carrier sample_rate pulse variable",
    "Split": "name validation test gap_s test_recordings folds fold",
    "WindowSpec": "length_s hop_s",
    "Simulation": "targets train_seas validation_seas calibration_seas test_seas hardest_share radars mix",
    "SimulatedRadar": "prf carrier weight",
    "Mix": "roughness clutter_to_noise_db rain_share clipped_share boat_share tossed_share diffuse_share strong_share "
    "floating_scr_db boat_scr_db strong_scr_db",
    "Setup": "preset sample_rate sweep_hz band_hz pulse_s record_samples sound_speed depth_m height_m range_m "
    "length_m radius_m reflection k_shape rock_size_m jitter_s",
    "Seabed": "seed cases level rotation_step_deg train_pairs validation_pairs test_pairs calibration_seabeds",
    "Case": "negatives tcr_db k_shape off_centre weight",
    "Transfer": "trials rotation_step_deg cylinder rocks train_on_test_rock",
    "Training": "epochs batch_size learning_rate decay weight_decay class_weights freeze_norm keep max_windows",
    "ClassWeights": "target clutter",
    "Search": "space trials metric grace_epochs reduction",
    # A site file
    "Site": "format_version prf carrier variable sample_rate ping_rate ping_samples range azimuth_deg beamwidth_deg "
    "start start_from_name raw masks",
    "RangeAxis": "first_m step_m",
    "RawLayout": "suffix type byte_order cells order header_bytes pulse_header_bytes",
    "Mask": "range_m azimuth_deg",
    # Features
    "ScalogramSpec": "columns reduction bank lines",
    "StftSpec": "columns reduction frame frequencies",
    "WaveletSpec": "columns reduction wavelet",
    "SequencesSpec": "",
    "SpectrogramSpec": "",
    "SpectrumSpec": "normalise",
    "CepstrumSpec": "terms blocks",
    "BandScalogramSpec": "columns reduction rows",
    "EnvelopeSpec": "with_spectra",
    "HighlightsSpec": "count reach spread",
    # Detectors
    "RepVggSize": "widths depths strides",
    "SlidingSize": "width",
    "ResNetSize": "depths bottleneck width",
    "AlexNetSize": "hidden dropout",
    "BiLstmSize": "hidden layers",
    "HighlightNetSize": "filters width rounds",
    "Logistic": "penalty energetic_share standardise variance",
    "Boosting": "rounds learning_rate leaves leaf_examples",
    "PeakOverRms": "",
    "CellAveraging": "guard_cells reference_cells",
    "OrderedStatistic": "guard_cells reference_cells rank",
    "DopplerBank": "guard_cells reference_cells taper",
    "Anmf": "guard_cells reference_cells block frequencies reference_blocks",
    "Hurst": "guard_cells reference_cells",
    "Hull": "guard_cells reference_cells peel max_examples",
    "Knn": "guard_cells reference_cells neighbours max_examples",
    "Svm": "target_penalty clutter_penalty scales gamma max_examples",
}


def added_defaults(section: Any) -> dict[Any, Any]:
    """The later settings under `section` that have their default values, as an `exclude` for `model_dump`."""
    if isinstance(section, Choice):
        section = section.create()
    if isinstance(section, tuple):
        return {index: inner for index, item in enumerate(section) if (inner := added_defaults(item))}
    if (first_settings := _FIRST_SETTINGS.get(type(section).__name__)) is None:
        return {}
    excluded: dict[Any, Any] = {}
    for name, default in _defaults_of(section).items():
        value = getattr(section, name)
        if name not in first_settings.split() and value == default:
            excluded[name] = True
        elif inner := added_defaults(value):
            excluded[name] = inner
    return excluded


def _defaults_of(section: Any) -> dict[str, Any]:
    if isinstance(section, BaseModel):
        return {
            name: field.get_default(call_default_factory=True) for name, field in type(section).model_fields.items()
        }
    return {field.name: field.default for field in fields(section)}
