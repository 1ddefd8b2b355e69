import pytest

from clutterlib.plugins import DetectorChoice, FeaturesChoice


@pytest.mark.parametrize(
    ("choice", "name", "option", "allowed", "refused"),
    [
        (FeaturesChoice, "cwt", "columns", 4096, 4097),
        (FeaturesChoice, "band-cwt", "columns", 1, 0),
        (FeaturesChoice, "highlights", "count", 2, 1),
        (DetectorChoice, "ca-cfar", "reference_cells", 1, 0),
        (DetectorChoice, "os-cfar", "rank", 1, 0),
        (DetectorChoice, "knn", "reference_cells", 0, 65),
        (DetectorChoice, "hurst", "reference_cells", 2, 1),
        (DetectorChoice, "logistic", "variance", None, 1),
        (DetectorChoice, "logistic", "penalty", 1e9, float("nan")),
        (DetectorChoice, "alexnet", "dropout", 0, 1),
    ],
)
def test_an_option_beyond_its_limits_is_refused_by_name(choice, name, option, allowed, refused):
    assert getattr(choice(name=name, **{option: allowed}).create(), option) == allowed
    with pytest.raises(ValueError, match=option):
        choice(name=name, **{option: refused})
