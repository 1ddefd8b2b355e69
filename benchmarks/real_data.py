"""The shipped model on real IPIX cells: Pd, false-alarm rate, receiver faults and invariances."""

import numpy as np
from scipy import signal

import clutterlib
from benchmarks.samples import CLEAN_CLUTTER, PRF, TARGET, as_cells, load_sample
from clutterlib.simulate.radar.receiver import Fault, add_faults

PFA = 1e-2
SCENE_CELLS = 8
SHIFTS_S = range(10, 130, 10)


def scan(iq, integrate=0.0, prf=PRF, half=False):
    """`iq` is (pulses,) or (cells, pulses)."""
    return clutterlib.scan(clutterlib.from_array(iq.T, prf=prf), pfa=PFA, integrate=integrate, half=half)


def column(result, name):
    return result.scores[name].to_numpy()


def pd_against(target, clutter, **options):
    """Pd, and the realised Pfa, at the threshold read off `clutter`: one point of the ROC."""
    target, clutter = (column(scan(iq, **options), "score_integrated") for iq in (target, clutter))
    threshold = np.quantile(clutter, 1 - PFA, method="higher")
    return np.mean(target > threshold), np.mean(clutter > threshold)


def real_pair(target, clutter):
    print("\nThe real pair; threshold read off the clutter cell")
    for seconds in (0, 1, 2, 4):
        print(
            "  over {:.3g} s: Pd {:.3f} at Pfa {:.4f}".format(
                seconds or 0.512, *pd_against(target, clutter, integrate=seconds)
            )
        )
    changes = {
        "times 1e-6": lambda iq: iq * 1e-6,
        "times 1e6": lambda iq: iq * 1e6,
        "DC offset of 20 times the RMS": lambda iq: iq + 20 * iq.std() * (0.6 - 0.8j),
    }
    for name, change in changes.items():
        print("  one window, {}: Pd {:.3f} at Pfa {:.4f}".format(name, *pd_against(change(target), change(clutter))))
    print("  one window, --half: Pd {:.3f} at Pfa {:.4f}".format(*pd_against(target, clutter, half=True)))
    for name, own in zip(("first", "second"), np.split(target, 2), strict=True):
        print("  one window, the target's {} half: Pd {:.3f} at Pfa {:.4f}".format(name, *pd_against(own, clutter)))
    doubled = (signal.resample(iq, 2 * len(iq)) for iq in (target, clutter))
    print("  one window, resampled to 2 kHz: Pd {:.3f} at Pfa {:.4f}".format(*pd_against(*doubled, prf=2 * PRF)))


def one_threshold(target, clutter):
    """Pd over 2 s at the lowest threshold that holds PFA on every clutter cell, and each cell's realised Pfa."""
    target, *seas = (column(scan(iq, integrate=2), "score_integrated") for iq in (target, *clutter.values()))
    threshold = max(np.quantile(sea, 1 - PFA, method="higher") for sea in seas)
    return np.mean(target > threshold), [np.mean(sea > threshold) for sea in seas]


def under_more_clutter(target, clutter, shift_s):
    """Pd and Pfa over 2 s. The clutter cell is shifted in time and added to both, which raises the sea by 8 dB."""
    added = np.sqrt(10**0.8 - 1) * np.roll(clutter - clutter.mean(), round(shift_s * PRF))
    return pd_against(target + added, clutter + added, integrate=2)


def harder_pairs(target, clutter):
    pd, pfas = one_threshold(target, clutter)
    print(f"\nOver 2 s, one threshold for all three seas: Pd {pd:.3f} at Pfa", *(f"{pfa:.4f}" for pfa in pfas))
    pds, pfas = np.transpose([under_more_clutter(target, clutter[CLEAN_CLUTTER[0]], shift_s) for shift_s in SHIFTS_S])
    print(
        f"Over 2 s, under 8 dB more clutter: Pd {pds.mean():.3f} at Pfa {pfas.mean():.4f}; "
        f"{pds.min():.3f} to {pds.max():.3f} over {len(pds)} shifts"
    )


def boats(clutter):
    # 0 Hz is among them, so the boat sways by 3 mm: a perfectly steady echo in one cell is DC.
    print("\nA boat 20 dB over real clutter, every 25 Hz within ±450 Hz, one window; threshold read off the clutter")
    for name, iq in clutter.items():
        threshold = np.quantile(column(scan(iq), "score"), 1 - PFA, method="higher")
        time_s = np.arange(len(iq)) / PRF
        sway = 4 * np.pi * 0.003 / 0.0319 * np.sin(2 * np.pi * time_s / 3)
        pd = {
            hz: np.mean(
                column(scan(iq + 10 * iq.std() * np.exp(2j * np.pi * hz * time_s + 1j * sway)), "score") > threshold
            )
            for hz in range(-450, 451, 25)
        }
        worst = min(pd, key=pd.get)
        print(f"  {name}: lowest Pd {pd[worst]:.3f}, at {worst} Hz; mean {np.mean(list(pd.values())):.3f}")


def alone(target, clutter):
    print("\nEach cell scanned alone, so with the model's threshold; 1e-2 asked; one window, then 2 s")
    for name, iq in {**clutter, TARGET: target}.items():
        shares = (column(scan(iq, seconds), "detected").mean() for seconds in (0, 2))
        print("  {}: {} {:.4f}, {:.4f}".format(name, "Pd" if name == TARGET else "Pfa", *shares))


def stretch_scenes(clutter):
    print("\nDisjoint stretches of one clutter cell as the cells of a scene; 1e-2 asked; one window, then 2 s")
    for name, iq in clutter.items():
        for cells in (SCENE_CELLS, 14):
            results = [scan(as_cells(iq, cells), seconds) for seconds in (0, 2)]
            sources = set(column(results[0], "threshold_source"))
            print(
                "  {}, {} cells: Pfa {:.4f}, {:.4f}; from {}; strongest event's expected_false {:.2g}".format(
                    name,
                    cells,
                    *(column(result, "detected").mean() for result in results),
                    ", ".join(sources),
                    min(results[1].events["expected_false"].to_pylist(), default=np.inf),
                )
            )


def target_scenes(target, clutter):
    print(f"\nSuch a scene with one of the target's {SCENE_CELLS} stretches in place of a cell; 1e-2 asked, one window")
    for faults in ([], *([fault] for fault in Fault), list(Fault)):
        hits, false, on_top = [], [], 0
        for cell, stretch in enumerate(as_cells(target, SCENE_CELLS)):
            scene = as_cells(clutter, SCENE_CELLS)
            scene[cell] = stretch
            result = scan(add_faults(np.random.default_rng(cell), scene, PRF, faults))
            detected, in_cell = column(result, "detected"), column(result, "cell") == cell
            hits.append(detected[in_cell].mean())
            false.append(detected[~in_cell].mean())
            on_top += result.events["cell"][0].as_py() == cell
        name = ", ".join(faults) or "no fault"
        print(f"  {name}: Pd {np.mean(hits):.3f} at Pfa {np.mean(false):.4f}; top event in {on_top} of {SCENE_CELLS}")


def main():
    target, clutter = load_sample(TARGET), {name: load_sample(name) for name in CLEAN_CLUTTER}
    real_pair(target, clutter["ipix-30-cell14"])
    harder_pairs(target, clutter)
    boats(clutter)
    alone(target, clutter)
    stretch_scenes(clutter)
    target_scenes(target, clutter["ipix-30-cell14"])


if __name__ == "__main__":
    main()
