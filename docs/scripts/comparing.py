"""Print the accuracy figures of docs/comparing.md."""

import numpy as np

import terrain_pipeline as tp

TRIALS, WINDOWS, FITS = 60, 200, 10


def windows(hurst, sample):
    seeds = range(sample * WINDOWS, (sample + 1) * WINDOWS)
    return tp.generate("fbm", size=64, hurst=hurst, seed=seeds, relief=10, relief_length=30)


def slope(tiles):
    return tp.measure(tiles, "slope_mean").slope_mean.mean().item()


print("| Against H = 0.5 | Trials | `auc` | Interval holds 0.5 | Distances above the floor |")
print("|---" * 5 + "|")
for hurst, trials in ((0.5, TRIALS), (0.52, 3), (0.6, 3)):
    found = [tp.compare(windows(0.5, 2 * i), windows(hurst, 2 * i + 1)) for i in range(trials)]
    aucs = [each.auc.item() for each in found]
    held = sum(bool(each.auc_low <= 0.5 <= each.auc_high) for each in found)
    above = np.mean([each.distance > each.noise_floor for each in found])
    print(f"| H = {hurst} | {trials} | {min(aucs):.2f} to {max(aucs):.2f} | {held} | {above:.0%} |")

print("\n| H | Worst error of H | Worst error of slope, tiles of 64 | Tiles of 257 |")
print("|---" * 4 + "|")
for hurst in (0.1, 0.3, 0.5, 0.7, 0.8, 0.9):
    errors = []
    for seed in range(1000, 1000 + FITS):
        real = tp.generate("fbm", size=1025, hurst=hurst, seed=seed)
        fitted = tp.fit(real, "fbm")
        twins = [slope(tp.generate(**fitted, size=size, seed=range(32))) for size in (64, 257)]
        errors.append([fitted["hurst"] - hurst, *(np.array(twins) / slope(real) - 1)])
    print("| {} | {:.3f} | {:.1%} | {:.1%} |".format(hurst, *np.abs(errors).max(axis=0)))
