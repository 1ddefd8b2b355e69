from html.parser import HTMLParser

import numpy as np
import pytest

import clutterlib
from clutterlib.output import TABLES, ScanFolder
from clutterlib.report.pages import write_report
from clutterlib.report.plots import Maps
from tests.helpers import noise, recording_of, tone

MARKUP = '<img src=x onerror="alert(1)">$\\frac{{7*7}}$&.npy'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.sources, self.links = "", [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.sources += [value for key, value in attributes if key == "src"]
        self.links += [value for key, value in attributes if key == "href"]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def folder(tmp_path):
    iq = noise(0, 2, 6000)
    iq[0] += tone(100, 6000)
    iq[1, :1000] = np.nan
    result = clutterlib.scan(recording_of(iq, name=MARKUP))
    folder = ScanFolder(tmp_path)
    folder.begin({"model": {"name": MARKUP, "sha256": "a"}, "settings": {"pfa": 1e-3}})
    folder.commit(result.summary, {name: getattr(result, name) for name in TABLES})
    return folder


def test_the_page_is_self_contained_and_markup_stays_text(folder):
    page = Page(write_report(folder.path))
    assert MARKUP in page.text
    assert len(page.sources) == 2  # the maps, and the one event
    assert all(source.startswith("data:image/png") for source in page.sources)
    for words in (
        "unlikely to explain",
        "+100 Hz",
        "NaN samples",
        "the model's own held-out clutter",
        "assumed",
    ):
        assert words in page.text


def test_several_recordings_get_an_index(folder):
    folder.commit({"recording": "<b>bad", "status": "failed", "error": "<script>empty", "windows": 0})
    index = Page(write_report(folder.path))
    assert "<script>empty" in index.text
    assert not index.sources
    (link,) = set(index.links)
    assert MARKUP in Page(folder.path / link).text


def test_a_thinned_map_keeps_a_lone_detection():
    iq = noise(1, 200_000)
    iq[150_000:150_512] += 3 * tone(50, 512)
    result = clutterlib.scan(recording_of(iq), pfa=1e-4, integrate=0)
    maps = Maps(result.scores, result.summary)
    (image,) = maps.image("detected")
    assert maps.windows == len(result.scores) > len(image)
    assert np.flatnonzero(image).mean() / len(image) == pytest.approx(0.75, abs=0.005)
