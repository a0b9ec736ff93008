"""PyBLP's equilibrium for a table that decisions_speed.py wrote. It runs in the peers' environment."""

import json
import sys
import time

import numpy as np
import pandas as pd
import pyblp

path, price_coefficient, dissimilarity = sys.argv[1], float(sys.argv[2]), float(sys.argv[3])
pyblp.options.verbose = False
offers = pd.read_parquet(path)
products = {"market_ids": offers.session, "firm_ids": offers.carrier}
if dissimilarity < 1:
    products["nesting_ids"] = offers.carrier
simulation = pyblp.Simulation(
    pyblp.Formulation("0 + prices"),
    pd.DataFrame(products).assign(prices=offers.price),
    beta=[price_coefficient],
    xi=offers.quality.to_numpy(),
    rho=1 - dissimilarity if dissimilarity < 1 else None,
)
# This gives fares about as exact as ours. Its default is tighter, and slower.
iteration = pyblp.Iteration("simple", {"atol": 1e-8})
start = time.perf_counter()
result = simulation.replace_endogenous(
    costs=offers.unit_cost.to_numpy(),
    prices=offers.price.to_numpy(),
    iteration=iteration,
    compute_gradients=False,
    compute_hessians=False,
)
seconds = time.perf_counter() - start
np.save(f"{path}.npy", result.product_data.prices.ravel())
print(json.dumps({"seconds": seconds}))
