"""Which plots stage a sensor has."""

from clutterlib.scanning.plots.echo_finding import EchoFinder
from clutterlib.scanning.plots.finding import PlotFinder
from clutterlib.scanning.plots.sweep_finding import SweepFinder
from clutterlib.sensors.interface import Sensor


def plot_finder(sensor: Sensor) -> type[PlotFinder]:
    return SweepFinder if sensor.turns else EchoFinder if sensor.resolves_echoes else PlotFinder
