"""Hotel models at scale, on SIMULATED rows.

python benchmarks/hotels.py --dir SCRATCH [--rows 37000000] [--format csv]

Times `tripchoice hotels train` and `recommend` from file to file, with their peak memory. Then it races jaccard's
neighbours against scikit-learn's brute force, run per destination, and checks that both find the same similarities.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.neighbors import NearestNeighbors

from tripchoice import load_model
from tripchoice.hotels import read_events
from tripchoice.hotels.destinations import locate
from tripchoice.hotels.layout import DESTINATION
from tripchoice.hotels.preparation import FEATURES, imputed


def timed(label, *words):
    """Run a hotel command and print its wall time, CPU time and peak memory."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "tripchoice", "hotels", *map(str, words)], stdout=sys.stderr
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{label} failed")
    wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(f"{label:44}{wall:9.1f}{cpu:9.1f}{usage.ru_maxrss * 1024 / 1e9:9.2f}", flush=True)


def race(model, searches):
    """scikit-learn gets its quickest exact form: Hamming distance on the codes, which orders rows as Jaccard does."""
    started = time.perf_counter()
    found = model.neighbours(searches)
    ours, theirs = time.perf_counter() - started, 0.0
    columns = dict(zip(FEATURES, imputed(searches, model.modes_), strict=True))
    queries = np.column_stack([columns[name] for names in model.names_ for name in names]).astype(
        float
    )
    place = locate(model.places_, searches[DESTINATION])
    for at in np.unique(place[place >= 0]):
        rows, (start, stop) = np.flatnonzero(place == at), model.offsets_[at : at + 2]
        known = np.vstack([block[:, start:stop] for block in model.blocks_]).T.astype(
            float, order="C"
        )
        count = min(model.settings.neighbours, len(known))
        started = time.perf_counter()
        search = NearestNeighbors(n_neighbors=count, metric="hamming", algorithm="brute").fit(known)
        distances, _ = search.kneighbors(queries[rows])
        theirs += time.perf_counter() - started
        if not np.allclose(
            (known[found[rows, :count] - start] != queries[rows, None]).mean(axis=2), distances
        ):
            sys.exit(f"The neighbours differ at destination {model.places_[at]}")
    print(f"Neighbours of {len(searches):,} searches, the same similarities from both:")
    print(f"jaccard {ours:.2f} s, scikit-learn {theirs:.2f} s: {theirs / ours:.1f} times as fast")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--dir", type=Path, required=True, help="for the data, which is reused, and the models"
    )
    parser.add_argument("--rows", type=int, default=37_000_000, help="searches are 25/370 of this")
    parser.add_argument("--format", default="csv", choices=["csv", "csv.gz", "parquet"])
    parser.add_argument("--models", nargs="*", default=["popularity", "jaccard", "boosted"])
    parser.add_argument(
        "--race", type=int, default=5_000, help="searches for the race with scikit-learn"
    )
    options = parser.parse_args()
    folder = options.dir / f"{options.rows}-{options.format}"
    events, searches = (folder / f"{name}.{options.format}" for name in ("events", "searches"))
    print(f"{'SIMULATED rows':44}{'wall s':>9}{'CPU s':>9}{'peak GB':>9}")
    if not (folder / "SIMULATED.txt").exists():
        size = ["--rows", options.rows, "--format", options.format, "--set", "booking_share=0.08"]
        timed("simulate", "simulate", "--out", folder, *size)
    for name in options.models:
        timed(
            f"train {name}, {options.rows:,} rows",
            "train",
            events,
            "--model",
            name,
            "--out",
            folder / name,
        )
    if "boosted" in options.models:
        label = f"recommend boosted, {options.rows * 25 // 370:,} searches"
        timed(label, "recommend", folder / "boosted", searches, "--out", folder / "recommended.csv")
    if "jaccard" in options.models:
        race(
            load_model(folder / "jaccard"),
            read_events(searches, labelled=False).sample(options.race),
        )


if __name__ == "__main__":
    main()
