"""Stone Soup's global nearest neighbour (GNN) tracker in range, with the hindsight that a recording allows."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from stonesoup.dataassociator.neighbour import GNNWith2DAssignment
from stonesoup.deleter.time import UpdateTimeStepsDeleter
from stonesoup.hypothesiser.distance import DistanceHypothesiser
from stonesoup.initiator.simple import MultiMeasurementInitiator
from stonesoup.measures import Mahalanobis
from stonesoup.models.measurement.linear import LinearGaussian
from stonesoup.models.transition.linear import ConstantVelocity
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.smoother.kalman import KalmanSmoother
from stonesoup.tracker.simple import MultiTargetTracker
from stonesoup.types.detection import Detection
from stonesoup.types.state import GaussianState
from stonesoup.types.update import Update
from stonesoup.updater.kalman import KalmanUpdater

EPOCH = datetime(2000, 1, 1)  # Stone Soup's times are dates


@dataclass(frozen=True)
class Rival:
    least_strength: float  # weaker plots are dropped
    process_noise: float  # m²/s³
    range_deviation_m: float
    speed_deviation_mps: float  # of a new track
    gate: float  # in deviations
    plots_to_confirm: int
    tentative_looks: int  # without a plot, after which a track that isn't confirmed is deleted
    confirmed_looks: int  # the same for one that is

    def paths(self, plots, looks_s):
        """Each confirmed track, smoothed, from its first plot to its last.

        Args:
            plots: A DataFrame with `time_s`, `range_m` and `strength`.
            looks_s: The time of each look, with or without plots.

        Returns:
            For each track, its times in seconds and its ranges in metres.
        """
        motion = ConstantVelocity(self.process_noise)
        confirmed = set()
        for _, tracks in self._tracker(motion, self._detections(plots, looks_s)):
            confirmed |= tracks
        return [_in_hindsight(track, motion) for track in confirmed]

    def _detections(self, plots, looks_s):
        plots = plots[plots.strength >= self.least_strength]
        plot_times_s = plots.time_s.to_numpy().round(3)
        ranges_m = plots.range_m.to_numpy()
        for time_s in np.union1d(looks_s.round(3), plot_times_s):  # a recording's last look may be off the beat
            time = EPOCH + timedelta(seconds=time_s)
            yield time, {Detection([range_m], timestamp=time) for range_m in ranges_m[plot_times_s == time_s]}

    def _tracker(self, motion, detections):
        measurement = LinearGaussian(ndim_state=2, mapping=(0,), noise_covar=np.array([[self.range_deviation_m**2]]))
        updater = KalmanUpdater(measurement)
        hypothesiser = DistanceHypothesiser(KalmanPredictor(motion), updater, Mahalanobis(), missed_distance=self.gate)
        associator = GNNWith2DAssignment(hypothesiser)
        initiator = MultiMeasurementInitiator(
            prior_state=GaussianState([0.0, 0.0], np.diag([0.0, self.speed_deviation_mps**2])),
            deleter=UpdateTimeStepsDeleter(self.tentative_looks),
            data_associator=associator,
            updater=updater,
            measurement_model=measurement,
            min_points=self.plots_to_confirm,
        )
        return MultiTargetTracker(
            initiator=initiator,
            deleter=UpdateTimeStepsDeleter(self.confirmed_looks),
            detector=detections,
            data_associator=associator,
            updater=updater,
        )


def _in_hindsight(track, motion):
    last_update = max(step for step, state in enumerate(track) if isinstance(state, Update))
    smoothed = KalmanSmoother(motion).smooth(track[: last_update + 1])
    time_s = [(state.timestamp - EPOCH).total_seconds() for state in smoothed]
    return np.array(time_s), np.array([state.state_vector[0, 0] for state in smoothed])
