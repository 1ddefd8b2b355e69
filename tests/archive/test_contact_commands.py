"""From a recording to the terminal, a map and a comparison."""

import re
from pathlib import Path

import geopandas
import numpy as np
from geographiclib.geodesic import Geodesic

from tests.released.scan_inputs import sea

SITE = "prf: 1000\ncarrier: 9.39e+9\nrange: {first_m: 3000, step_m: 15}\nazimuth_deg: 100\n"


def test_a_buoy_is_shown_exported_and_compared(clutter, in_process):
    Path("in").mkdir()
    np.save("in/buoy.npy", sea(1, cells=10, seconds=12, target_cell=3))
    Path("site.yaml").write_text(SITE)
    scan = ("scan", "in", "--radar", "site.yaml", "--out")
    said = clutter(*scan, "whole")[1]
    assert said.startswith("1 contact found")
    assert re.match(r" +\d+  \w+ +3 +304\d", said.splitlines()[3])
    assert said.startswith(clutter("report", "whole")[1].partition("Report:")[0])

    export = ("export", "whole", "--out", "in/map.geojson", "--max-expected-false=0.01")
    assert "Add `position: {latitude: 44.6, longitude: -63.4}` to the site file" in clutter(*export)[2]
    Path("site.yaml").write_text(SITE + "position: {latitude: 44.6, longitude: -63.4}")
    assert clutter("export", "whole", "--out", "in/contacts.csv")[0] == 0  # which the scan must not take for samples
    assert "Recordings: 0 scored, 1 already done." in clutter(*scan, "whole")[1]
    assert clutter(*export)[0] == 0
    (shape,) = geopandas.read_file("in/map.geojson").geometry
    seen = Geodesic.WGS84.Inverse(44.6, -63.4, shape.centroid.y, shape.centroid.x)
    assert abs(seen["s12"] - 3045) < 7.5
    assert abs(np.radians(seen["azi1"] - 100)) * seen["s12"] < 1

    clutter(*scan, "later", "--time=4:")
    clutter(*scan, "farther", "--cells=5:")
    assert clutter("compare", "whole", "later")[1] == "Contacts: 0 lost, 0 gained and 1 kept, in 1 recording.\n"
    assert "0 lost, 0 gained and 0 kept" in clutter("compare", "whole", "farther")[1]
