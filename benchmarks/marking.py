"""The loop that removes a recurring false echo: scan, mark ten contacts in Chromium, train, rescan and compare.

Every step is the command that a user would type, with its default settings. Name the kinds of false echo to try:

    python -m benchmarks.marking [--targets 4] [--seed 0] [pump turbine ...]

The defaults of training were chosen on `pump` and `fan`, with other seeds than these.
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from benchmarks import other_sea
from benchmarks.false_echoes import CELL_M, FALSE_ECHOES, recording_at_site

WORK = Path(__file__).parents[1] / "build" / "benchmarks" / "marking"
RECORDINGS = 20
MARKS = 10
CONVINCING = 0.01
NEAR_CELLS = 2.5  # a contact is an object's if its track mostly lies this near
OBJECTS = ("false", "land", "buoy", "boat")


def clutter(folder, *arguments):
    """Runs a command, and returns the seconds that it took. What it prints goes to the folder's log."""
    started = time.monotonic()
    with (folder / "log.txt").open("a") as log:
        subprocess.run([sys.executable, "-m", "clutterlib", *arguments], cwd=folder, check=True, stdout=log)
    return time.monotonic() - started


def record_site(folder, kind, seed):
    """Writes the recordings and their site file, and returns each object's cell at each pulse, by recording."""
    (folder / "site").mkdir(parents=True)
    site = f"prf: {other_sea.PRF}\ncarrier: {other_sea.CARRIER}\nrange: {{first_m: 600, step_m: {CELL_M}}}\n"
    (folder / "site.yaml").write_text(site)
    places = {}
    for number in range(RECORDINGS):
        iq, _, places[f"{number:02}.npy"] = recording_at_site(kind, 1000 * (seed + 1) + number)
        np.save(folder / "site" / f"{number:02}.npy", iq)
    return places


def contacts_in(scan, places):
    """A scan's convincing contacts, in order of recording, each with the `object` that its track follows."""
    contacts = pd.read_parquet(scan / "contacts.parquet").query(f"expected_false < {CONVINCING}")
    tracks = pd.read_parquet(scan / "tracks.parquet").groupby("contact")

    def object_of(contact):
        track = tracks.get_group(contact.contact)
        pulses = (track["time_s"] * other_sea.PRF).astype(int)
        away = {
            name: np.median(np.abs(track["cell"] - cell.take(pulses, mode="clip")))
            for name, cell in places[contact.recording].items()
        }
        nearest = min(away, key=away.get)
        return nearest if away[nearest] <= NEAR_CELLS else "other"

    contacts = contacts.assign(object=[object_of(contact) for contact in contacts.itertuples()])
    return contacts.sort_values(["recording", "expected_false"])


def chosen_marks(contacts, targets):
    """The first false contacts, and a few buoys. No boat and no land is ever marked."""
    false = contacts[contacts["object"] == "false"].head(MARKS - targets).assign(label="clutter")
    return pd.concat([false, contacts[contacts["object"] == "buoy"].head(targets).assign(label="target")])


def click_marks(folder, marks):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.goto((folder / "before" / "report.html").as_uri())
        for mark in marks.itertuples():
            page.click(f'[data-contact="{mark.contact}"] [data-mark="{mark.label}"]')
        page.reload()
        with page.expect_download() as download:
            page.click("#save-marks")
        download.value.save_as(folder / "marks.csv")
        browser.close()


def run_loop(kind, seed, targets):
    """For each object, the recordings in which it is a contact before and after. Also the training's seconds."""
    folder = WORK / f"{kind}-{seed}-{targets}"
    shutil.rmtree(folder, ignore_errors=True)
    places = record_site(folder, kind, seed)
    clutter(folder, "scan", "site", "--radar=site.yaml", "--out=before")
    before = contacts_in(folder / "before", places)
    marks = chosen_marks(before, targets)
    click_marks(folder, marks)
    seconds = clutter(folder, "train", "--data=site", "--radar=site.yaml", "--labels=marks.csv", "--out=model")
    clutter(folder, "scan", "site", "--radar=site.yaml", "--model=model/bundle", "--out=after")
    clutter(folder, "compare", "before", "after")
    shutil.rmtree(folder / "site")
    after = contacts_in(folder / "after", places)
    row = {"false echo": kind, "marks": len(marks)}
    for name in (*OBJECTS, "other"):
        row[name] = " → ".join(str(own[own["object"] == name]["recording"].nunique()) for own in (before, after))
    left = after[(after["object"] == "false") & ~after["recording"].isin(marks["recording"])]
    return row | {"false, unmarked": left["recording"].nunique(), "training s": round(seconds)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("kinds", nargs="*", default=list(FALSE_ECHOES), metavar="KIND", help=", ".join(FALSE_ECHOES))
    parser.add_argument("--targets", type=int, default=4, help=f"how many of the {MARKS} marks are targets")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rows = [run_loop(kind, options.seed, options.targets) for kind in options.kinds]
    print(f"Of {RECORDINGS} recordings, those with a contact under {CONVINCING}: before → after")
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main()
