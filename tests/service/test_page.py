"""The page and /docs in Chromium. The service has a site file and a pulse, and its node declares a GPU."""

import csv
import io
import json
import os
import re
from urllib.request import urlopen

import numpy as np
import pytest
import requests
from PIL import Image
from playwright.sync_api import expect
from scipy import signal

import clutterlib
from benchmarks.archives import sea
from benchmarks.servers import service, wait_until
from benchmarks.service_streams import Client
from clutterlib.report.pages import write_report
from clutterlib.simulate.sonar.echoes import lfm_pulse
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.simulate.sonar.survey_line import SurveyLine, simulate_line
from tests.helpers import committed, noise, recording_of, tone
from tests.report import sonar_scenes

SITE = """
prf: 1000
range: {first_m: 300, step_m: 7.5}
azimuth_deg: 120
start_from_name: "%Y%m%d_%H%M%S"
raw: {suffix: .bin, type: int16, cells: 6, header_bytes: 16}
masks: [{range_m: [290, 310]}]
"""
RAW_NAME, PINGS_NAME = "20260501_120000.bin", "20260501_130000.npy"
ODD_NAME = "<img src=x onerror=document.title=1> --prf HZ.npy"
CANCELLED = "20260501-120000-abcdef"
PULSE = lfm_pulse(Setup())
RAW_PINGS, (CYLINDER,) = simulate_line(SurveyLine(Setup(), pings=8, ping_samples=6000, targets=1, tcr_db=10, raw=True))
IQ = noise(0, 6, 6000) + 2 * tone(100, 6000) * np.isin(np.arange(6), (0, 4))[:, None]  # cell 0 is masked
PATIENCE_MS = 200_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory, bundle):
    folder = tmp_path_factory.mktemp("page")
    (folder / "archive").mkdir()
    (folder / "harbour.yaml").write_text(SITE)
    np.save(folder / "chirp.npy", PULSE)
    np.save(folder / "archive" / PINGS_NAME, RAW_PINGS)
    np.save(folder / ODD_NAME, IQ.T)
    counts = np.stack([IQ.T.real, IQ.T.imag], axis=-1) * 1000
    (folder / RAW_NAME).write_bytes(bytes(16) + counts.astype("<i2").tobytes())

    # What a scan leaves when it is cancelled after its first recording.
    out = committed(folder / "scans" / CANCELLED / "out", bundle, clutterlib.scan(recording_of(IQ, name=ODD_NAME)))
    write_report(out.path).report.unlink()
    scan = {"id": CANCELLED, "state": "cancelled", "options": {"path": "early"}, "created": "2026-05-01T12:00:00Z"}
    record = {"format_version": 1, "archive": str(folder / "archive"), "scan": scan}
    (out.path.parent / "request.json").write_text(json.dumps(record))
    return folder


@pytest.fixture(scope="module")
def url(folder):
    options = ("--archive=archive", "--radar=harbour.yaml", "--pulse=chirp.npy", "--replicas=1")
    environment = os.environ | {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'}
    with service(*options, folder=folder, environment=environment) as server:
        yield server.url


@pytest.fixture
def page(browser, url):
    """It must raise no error, load nothing from elsewhere, and run no user's markup."""
    page = browser.new_page(viewport={"width": 1400, "height": 1000})
    page.set_default_timeout(PATIENCE_MS)
    expect.set_options(timeout=PATIENCE_MS)
    fetched, faults = [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("pageerror", faults.append)
    page.goto(url)
    expect(page.locator("[name=model] option")).to_have_text(
        ["by the recording", "radar", "sonar", "echo", "sweeps", "amplitude"]
    )
    yield page
    assert page.title() != "1"
    page.close()
    assert faults == []
    assert [address for address in fetched if not address.startswith((url, "data:", "blob:"))] == []


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def fill(page, name, value):
    page.fill(f"[name={name}]", value)
    page.press(f"[name={name}]", "Tab")


def test_an_upload_is_read_with_the_site_file_as_a_scan_reads_it(url, folder):
    expected = clutterlib.scan(clutterlib.open(folder / RAW_NAME, radar=folder / "harbour.yaml"))
    content = (folder / RAW_NAME).read_bytes()
    found = requests.post(f"{url}/v1/detect", content, params={"name": RAW_NAME, "tracks": True}).json()
    event = found["events"][0]
    assert (found["found"], found["contacts"][0]["cell"]) == (1, 4)
    assert found["contacts"][0]["start_range_m"] == pytest.approx(330, abs=4)
    assert [row["time_s"] for row in found["tracks"]] == expected.tracks["time_s"].to_pylist()
    assert found["site_file"] == "harbour.yaml"
    assert (event["cell"], event["range_m"], event["azimuth_deg"]) == pytest.approx((4, 330, 120))
    assert event["start_utc"].startswith("2026-05-01T12:00:0")
    assert (found["windows"], found["unscored"]) == (len(expected.scores), expected.summary["unscored"])
    assert [one["peak_score"] for one in found["events"]] == pytest.approx(expected.events["peak_score"].to_pylist())
    assert min(one["first_cell"] for one in found["events"]) > 1

    own = {"file": (RAW_NAME, content), "radar": ("mine.yaml", SITE.replace("300", "1300"))}
    found = requests.post(f"{url}/v1/detect", files=own).json()
    assert found["site_file"] == "mine.yaml"
    assert {1300, 1330} <= {one["range_m"] for one in found["events"]}
    refused = requests.post(f"{url}/v1/detect", files=own | {"radar": ("mine.yaml", "prff: 1")})
    assert refused.json()["error"].startswith("mine.yaml: prff: unknown key")


def test_raw_pings_are_filtered_with_the_services_pulse(url):
    filtered = signal.correlate(RAW_PINGS, PULSE[None] / np.linalg.norm(PULSE))[:, len(PULSE) - 1 :]
    expected = clutterlib.scan(clutterlib.from_array(filtered, sample_rate=40_000), model="sonar").events.to_pylist()
    files = {"file": ("raw.npy", npy(RAW_PINGS)), "sonar": ("sonar.yaml", "sample_rate: 40000")}
    found = requests.post(f"{url}/v1/detect?model=sonar", files=files).json()
    event = found["events"][0]
    assert found["pulse_file"] == "chirp.npy"
    assert event["peak_score"] == pytest.approx(expected[0]["peak_score"], abs=0.01)
    assert CYLINDER.first_ping <= event["start_s"] < event["end_s"] <= CYLINDER.stop_ping
    assert event["time_unit"] == "ping"


def test_the_page_shows_the_site_file_and_what_it_gives(page, folder):
    expect(page.locator("#site")).to_contain_text("the site file harbour.yaml and the pulse file chirp.npy")
    expect(page.locator("#site")).to_contain_text("azimuth_deg: 120")
    page.set_input_files("#file", folder / RAW_NAME)
    expect(page.locator("#summary")).to_contain_text("read with the site file harbour.yaml")
    expect(page.locator("#events tbody tr").first).to_contain_text(re.compile("330.*120.0.*2026-05-01 12:00"))
    expect(page.locator("#notes")).to_contain_text("“Carrier (Hz)” sets it")
    page.uncheck("#use-site")
    expect(page.locator("#error")).to_contain_text("a raw layout")
    page.set_input_files("#file", folder / "harbour.yaml")  # by itself, it is for the recording before it
    expect(page.locator("#summary")).to_be_visible()
    expect(page.locator("#recording")).to_have_text(RAW_NAME)


def test_the_page_leads_with_contacts_whose_marks_are_kept_by_the_files_content(page, folder):
    def upload(content):
        page.reload()
        page.set_input_files("#file", {"name": RAW_NAME, "mimeType": "application/octet-stream", "buffer": content})
        expect(page.locator("#verdict")).to_contain_text("1 contact that clutter is unlikely to explain")
        return page.locator('#contacts [data-mark="clutter"]').first

    content = (folder / RAW_NAME).read_bytes()
    upload(content).click()
    for name in ("Tracks over range and time", "Plan view", "Spectrogram of contact"):
        expect(page.get_by_role("img", name=name)).to_be_visible()
    expect(upload(b"x" + content[1:])).to_have_attribute("aria-pressed", "false")
    expect(upload(content)).to_have_attribute("aria-pressed", "true")
    with page.expect_download() as download:
        page.click("#save-marks")
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert (RAW_NAME, "4", "clutter") in {(row["recording"], row["cell"], row["label"]) for row in rows}


def test_errors_name_the_callers_fields_and_keep_the_files_name(page, url, folder):
    cause = f"{ODD_NAME}: it doesn't say its pulse rate."
    answer = requests.post(f"{url}/v1/detect?site=false", files={"file": (ODD_NAME, npy(IQ.T))})
    assert answer.json()["error"] == f"{cause} Give it with `prf`."
    page.uncheck("#use-site")
    page.set_input_files("#file", folder / ODD_NAME)
    expect(page.locator("#error")).to_have_text(f"{cause} Give it with “Pulse rate (Hz)”.")
    fill(page, "prf", "5")
    expect(page.locator("#error")).to_contain_text("“Pulse rate (Hz)”: Input should be greater")
    fill(page, "prf", "1000")
    expect(page.locator("#recording")).to_have_text(ODD_NAME)
    expect(page.locator("#error")).to_be_hidden()


def test_every_event_row_shows_its_picture_and_a_marker_at_its_place(page):
    page.select_option("[name=model]", "sonar")
    page.fill("[name=pfa]", "0.05")  # it keeps the focus, as when a file is dropped, until a row is clicked
    with page.expect_response("**/v1/detect*") as answer:
        page.dispatch_event("#simulate", "click")
    events = answer.value.json()["events"]
    rows = page.locator("#events tbody tr")
    expect(rows).to_have_count(len(events))
    assert len(events) > 12
    assert not re.search(r"\(s\)|\d s\b", page.inner_text("#result"))
    for event in (events[8], events[0], events[-1]):
        row = rows.nth(event["rank"] - 1)
        row.click()
        expect(row).to_contain_text(re.compile(rf"pings? {event['start_s']:.0f}"))
        expect(page.get_by_role("img", name=f"Spectrum and envelope of event {event['rank']}")).to_be_visible()
        marker = page.locator("#map .marker.chosen circle")
        expect(marker).to_be_visible()
        ring = marker.bounding_box()
        detections = page.locator("#map image").last.bounding_box()  # which spans the file's 64 pings
        middle = detections["x"] + detections["width"] * (event["start_s"] + event["end_s"]) / 2 / 64
        assert ring["x"] + ring["width"] / 2 == pytest.approx(middle, abs=1)


def test_the_page_shows_an_echo_sounders_ping_with_its_contact(page):
    pings = sonar_scenes.raw_pings(1, 2000, [(0, 1203, 40)])
    known = {"sample_rate": sonar_scenes.RATE_HZ, "carrier": sonar_scenes.CARRIER_HZ, "sound_speed": 1500}
    np.savez(file := io.BytesIO(), pings=pings, pulse=sonar_scenes.PULSE, raw=1, **known)
    page.uncheck("#use-site")
    page.set_input_files("#file", {"name": "a.npz", "mimeType": "application/octet-stream", "buffer": file.getvalue()})
    expect(page.locator("#summary")).to_contain_text("model echo")
    expect(page.get_by_role("img", name="Level against range").locator(".echo .end")).to_be_visible()
    for table in ("#contacts", "#events"):
        expect(page.locator(f"{table} tbody tr").first).to_contain_text(re.compile(r"22\.5[56]"))
    expect(page.locator("#notes .note", has_text="unscored")).to_have_count(0)


def test_a_cancelled_scan_has_a_report_of_what_it_finished_and_its_events_lead_there(page):
    row = page.locator("#scans tr", has_text="early")
    row.get_by_role("link", name="Report").click()
    expect(page.locator(".warning")).to_contain_text("This scan was cancelled.")
    page.get_by_role("link", name=ODD_NAME).first.click()
    expect(page.locator("h1")).to_have_text(ODD_NAME)
    assert "--" not in page.inner_text("body").replace(ODD_NAME, "")
    page.go_back()
    page.go_back()
    row.get_by_role("button", name="Contacts").click()
    expect(page.locator("#scan-verdict")).to_contain_text("have not been linked")
    row.get_by_role("button", name="Events").click()
    page.locator("#scan-events tbody tr").nth(1).locator("td").last.click()
    expect(page.locator("figure:target figcaption")).to_contain_text("2. cell")


def test_a_double_click_starts_one_scan_which_finishes_and_is_listed_after_a_404(page, url, folder):
    page.route("**/v1/scans", lambda route: route.fulfill(status=404), times=1)
    expect(page.locator("#list-error")).to_contain_text("404")
    expect(page.locator("#list-error")).to_be_hidden()
    before = len(requests.get(f"{url}/v1/scans").json())
    fill(page, "sample_rate", "40000")
    page.dblclick("#start button")
    expect(page.locator("#scans tbody tr")).to_have_count(before + 1)
    page.click("#start button")  # a slow double click, after the first has been answered
    expect(page.locator("#scans tbody tr").first).to_contain_text("1 complete, 0 failed")
    scans = requests.get(f"{url}/v1/scans").json()
    assert (len(scans), scans[0]["options"]["model"]) == (before + 1, "sonar")

    described = {"sample_rate": 40_000, "radar": folder / "harbour.yaml", "pulse": folder / "chirp.npy"}
    expected = clutterlib.scan(clutterlib.open(folder / "archive" / PINGS_NAME, **described), model="sonar").events
    events = requests.get(f"{url}/v1/scans/{scans[0]['id']}/events").json()["events"]
    assert [event["peak_score"] for event in events] == pytest.approx(expected["peak_score"].to_pylist(), abs=1e-3)
    assert events

    contacts = requests.get(f"{url}/v1/scans/{scans[0]['id']}/contacts").json()
    first = contacts["contacts"][0]
    tracks = requests.get(f"{url}/v1/scans/{scans[0]['id']}/tracks", {"contact": first["contact"]}).json()["tracks"]
    assert (contacts["found"], first["time_unit"]) == (scans[0]["found"], "ping")
    assert CYLINDER.first_ping <= tracks[len(tracks) // 2]["time_s"] <= CYLINDER.stop_ping
    page.locator("#scans tbody tr").first.get_by_role("button", name="Contacts").click()
    button = f'[data-contact="{first["contact"]}"] [data-mark="target"]'
    page.click(button)
    page.goto(f"{url}/v1/scans/{scans[0]['id']}/report/{first['page']}")
    expect(page.locator(button)).to_have_attribute("aria-pressed", "true")


def test_a_failed_scan_names_the_callers_fields_and_has_a_report(page, url):
    scan = requests.post(f"{url}/v1/scans", json={"model": "sonar", "path": PINGS_NAME}).json()
    error = wait_until(lambda: requests.get(f"{url}/v1/scans/{scan['id']}").json()["error"], "the scan")
    assert error.endswith("Give it with `sample_rate`.")
    row = page.locator("#scans tr", has_text=PINGS_NAME)
    expect(row).to_contain_text("Give it with “Sample rate (Hz)”.")
    row.get_by_role("link", name="Report").click()
    expect(page.locator("body")).to_contain_text("Give it with “Sample rate (Hz)”.")


def detected_share(page):
    """Of each column of the waterfall's picture, the share of pixels that have the colour of a detection."""
    with urlopen(page.locator("#waterfall image").get_attribute("href")) as picture:  # a data: URL
        return (np.array(Image.open(picture).convert("RGB")) == (255, 170, 0)).all(axis=-1).mean(axis=0)


def test_the_page_replays_a_simulated_scene_until_it_is_stopped_and_then_a_file(page, url, folder):
    page.select_option("#replay-speed", "16")
    page.click("#replay-simulated")
    expect(page.locator("#live-contacts tr.found").first).to_contain_text("tracked")
    page.click("#live-stop")
    expect(page.locator("#live-contacts tbody tr").first).to_contain_text("stream ended")
    expect(page.locator("#waterfall .track").first).to_be_attached()

    page.set_input_files("#replay-file", folder / RAW_NAME)
    expect(page.locator("#live-status")).to_have_text(re.compile(f"{RAW_NAME} · 5 s · .* the replay has ended"))
    stream = requests.get(f"{url}/v1/streams").json()[0]
    assert (stream["cells"], stream["range"], stream["nmea"]) == (6, {"first_m": 300, "step_m": 7.5}, False)
    updates = requests.get(f"{url}/v1/streams/{stream['id']}").json()["updates"]
    power_db = np.array([row for update in updates for row in update["scores"]["power_db"]], float).mean(axis=0)
    assert (np.isnan(power_db[0]), np.nanargmax(power_db)) == (True, 4)

    fill(page, "pfa", "2")
    page.click("#replay-simulated")
    expect(page.locator("#live-error")).to_contain_text("less than or equal")


def test_the_page_follows_a_radars_stream_which_has_the_services_site(page, url):
    radar = Client(url, 8, prf=None, name=ODD_NAME)
    page.locator("#streams tr", has_text=ODD_NAME).get_by_role("button", name="Watch").click()
    radar.send_all(sea(2, 8, 16_000, floating=1, scr_db=6), 4000)
    assert radar.end() == 1000
    expect(page.locator("#live-status")).to_contain_text("its client ended it")
    (contact,) = {row["contact"]: row for row in radar.rows("contacts")}.values()
    expect(page.locator("#live-contacts tbody tr")).to_contain_text([f"{contact['end_range_m']:.0f}"])
    assert contact["end_range_m"] == pytest.approx(300 + 7.5 * contact["cell"], abs=4)
    np.testing.assert_allclose(detected_share(page), (radar.scores("detected") == 1).mean(axis=0))
    assert detected_share(page)[contact["cell"]] > 0.3


def ended_stream(url):
    client = Client(url, 6)
    client.end()
    return client.ready["stream"]["id"]


def test_every_operation_on_docs_succeeds_as_it_is_shown(page, url, folder):
    """Only what has no example is filled in: a file, the id of the scan that the example starts, and a stream's."""
    paths = requests.get(f"{url}/openapi.json").json()["paths"]
    page.goto(f"{url}/docs")
    operations = page.locator(".opblock")
    expect(operations).to_have_count(sum(len(methods) for methods in paths.values()))
    scan_id = CANCELLED
    for operation in operations.all():
        operation.locator(".opblock-summary-control").click()
        operation.get_by_role("button", name="Try it out").click()
        path = operation.locator(".opblock-summary-path").get_attribute("data-path")
        if path == "/v1/detect":
            operation.locator("input[type=file]").first.set_input_files(folder / RAW_NAME)
        if "{id}" in path:
            operation.locator("tr[data-param-name=id] input").fill(scan_id if "scans" in path else ended_stream(url))
        with page.expect_response(re.compile("/v[12]")) as answer:
            operation.get_by_role("button", name="Execute").click()
        assert answer.value.ok, f"{path}: {answer.value.text()}"
        if answer.value.status == 202:
            assert answer.value.request.post_data_json == {"path": "", "pfa": 1e-3}
            scan_id = answer.value.json()["id"]
        operation.locator(".opblock-summary-control").click()
