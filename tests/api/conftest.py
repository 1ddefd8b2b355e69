from typing import NamedTuple

import pytest

import clutterlib


class Case(NamedTuple):
    recording: clutterlib.Recording
    result: clutterlib.Result
    options: dict  # that it was scanned with


def scanned(recording, **options):
    return Case(recording, clutterlib.scan(recording, **options), options)


@pytest.fixture(scope="session")
def radar(scene_file):
    return scanned(clutterlib.open(scene_file), pol=["HH", "VV"])


@pytest.fixture(scope="session")
def line():
    return clutterlib.simulate_sonar(seed=2, pings=48, samples=4000, targets=2, tcr_db=6)


@pytest.fixture(scope="session")
def sonar(line):
    return scanned(line, model="sonar")


@pytest.fixture(scope="session")
def echo(line):
    return scanned(line, model="echo")


@pytest.fixture(params=["radar", "sonar", "echo"])
def case(request):
    return request.getfixturevalue(request.param)
