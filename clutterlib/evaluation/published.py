"""The figures that the papers report, to show beside our own.

The radar paper is Ni et al. (arXiv 2311.07912). It gives Pd at a Pfa of 1e-3, on IPIX files, with shuffled windows.
"""

from itertools import zip_longest

from clutterlib.training.examples.table_rows import TableRows
from clutterlib.training.run import TrainingRun

Model = tuple[str, str | None]  # the names of a detector and of its features

PFA = 1e-3
POLS = ("HV+VH", "HV", "VH", "VV", "HH")
# The mean over their ten files, for windows of 512 pulses every 128, in each of POLS.
TEN_FILES: dict[Model, tuple[float, ...]] = {
    ("repvgg-a0", "cwt"): (0.954, 0.940, 0.976, 0.947, 0.928),
    ("repvgg-a0", "stft"): (0.772, 0.664, 0.640, 0.408, 0.480),
    ("resnet50", "cwt"): (0.971, 0.936, 0.930, 0.874, 0.856),
    ("resnet50", "stft"): (0.796, 0.686, 0.668, 0.406, 0.503),
    ("resnet18", "cwt"): (0.754,),
    ("resnet18", "stft"): (0.771,),
    ("alexnet", "cwt"): (0.070,),
    ("alexnet", "stft"): (0.236,),
}
GRID_POLS = ("HH", "HV", "HV+VH")
GRID_HOPS = (32, 64, 128, 256)
# RepVGG-A0 on the CWT, file #31: for each window length, an entry for each of GRID_HOPS, in each of GRID_POLS.
GRID = {
    128: ((0.159, 0.249, 0.404), (0.056, 0.130, 0.291), (0.097, 0.140, 0.193), (0.070, 0.152, 0.240)),
    256: ((0.646, 0.902, 0.893), (0.153, 0.290, 0.670), (0.150, 0.340, 0.548), (0.129, 0.263, 0.491)),
    512: ((1, 1, 1), (0.996, 0.999, 1), (0.938, 0.912, 0.994), (0.246, 0.573, 0.830)),
    1024: ((1, 1, 1), (1, 1, 1), (1, 1, 1), (0.959, 0.777, 1)),
}
# On HV+VH: windows a second in training and in inference, and the model's megabytes.
COST: dict[Model, tuple[float, ...]] = {
    ("alexnet", "cwt"): (559, 420, 0.087),
    ("alexnet", "stft"): (665, 518, 0.087),
    ("resnet18", "cwt"): (119, 229, 85.3),
    ("resnet18", "stft"): (282, 514, 85.3),
    ("repvgg-a0", "cwt"): (72, 154, 60.0),
    ("repvgg-a0", "stft"): (164, 344, 60.0),
    ("resnet50", "cwt"): (31, 81, 179.0),
    ("resnet50", "stft"): (79, 199, 179.0),
}
# The sonar paper's logistic regression, at a probability of a half.
_SONAR_COLUMNS = ("Source", "AUC", "Hit rate", "False-alarm rate", "TN", "FP", "FN", "TP")
SEABED = [
    dict(zip(_SONAR_COLUMNS, row, strict=True))
    for row in (
        (
            "The paper: shuffled 80/20, 10 times",
            "0.8983 sd 0.0036",
            "0.827",
            "0.164",
            "18,530",
            "3,640",
            "3,784",
            "18,046",
        ),
        ("The paper: halves", "0.8958", "0.812", "0.168", "4,576", "924", "1,037", "4,463"),
    )
]
POND = {
    "Protocol": "The paper, on PondEx10",
    "Trials": "1,000",
    "AUC": "0.9325 sd 0.0038",
    "Hit rate": "0.774 sd 0.012",
    "False-alarm rate": "0.033",
    "TN": "3,479.8",
    "FP": "120.2",
    "FN": "568.7",
    "TP": "1,951.3",
    "Accepted": "21,098 of 29,700",
    "Components": "52, 31",
}
MINES_SHAPE = (208, 60)
MINES = [
    {
        "Source": "Gorman and Sejnowski (1988), if this is their table",
        "Split": "given",
        "Detector": name,
        "Accuracy": share,
    }
    for name, share in (("no hidden layer", "0.731"), ("12 hidden units", "0.904"))
]


def published_table(run: TrainingRun) -> list[dict[str, str]]:
    """The rows of the published table that this run can be compared with, if there is one."""
    ten_files = [
        {"Detector": "{}, {}".format(*model)} | dict(zip_longest(POLS, (f"{pd:.3f}" for pd in values), fillvalue=""))
        for model, values in TEN_FILES.items()
    ]
    mines = MINES if isinstance(run.source, TableRows) and run.source.table.values.shape == MINES_SHAPE else []
    tables = {("radar", True): ten_files, ("sonar", False): SEABED, ("table", False): mines}
    return tables.get((run.design.kind, bool(run.recordings)), [])


def published_pd(model: Model, pulses: tuple[int, int], pols: list[str], *, grid: bool) -> float | None:
    """The radar paper's Pd for this model and this window length and hop, as a mean over `pols`. None if it has none.

    An array's unnamed polarisation stands for all five. `grid` prefers file #31's value to the ten files'.
    """
    length, hop = pulses
    pols = pols if all(pols) else list(POLS)
    if model == ("repvgg-a0", "cwt") and (grid or pulses != (512, 128)) and length in GRID and hop in GRID_HOPS:
        values = dict(zip(GRID_POLS, GRID[length][GRID_HOPS.index(hop)], strict=True))
    else:
        values = dict(zip(POLS, TEN_FILES.get(model, ()) if pulses == (512, 128) else (), strict=False))
    return sum(values[pol] for pol in pols) / len(pols) if set(pols) <= set(values) else None


def published_costs(model: Model) -> dict[str, float | None]:
    return dict(zip_longest(("paper_training_rate", "paper_scoring_rate", "paper_megabytes"), COST.get(model, ())))
