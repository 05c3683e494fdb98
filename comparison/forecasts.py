"""Scores AutoETS of statsforecast as the job `told` of `benches/discovery.rs` scores `discover`.

Usage: forecasts.py FILE, after `pip install statsforecast`. FILE has a header, and rows of (series, month, value).
"""

import importlib
import sys
import time

import numpy as np

HORIZON = 18


def main() -> None:
    rows = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
    series = [rows[rows[:, 0] == name, 2] for name in np.unique(rows[:, 0])]
    model = importlib.import_module("statsforecast.models").AutoETS(season_length=12)
    start = time.perf_counter()
    forecasts = [model.forecast(values[:-HORIZON], HORIZON, level=[95]) for values in series]
    seconds = time.perf_counter() - start
    truth = np.array([values[-HORIZON:] for values in series])
    mean, low, high = (np.array([forecast[key] for forecast in forecasts]) for key in ["mean", "lo-95", "hi-95"])
    smape = np.mean(200 * abs(mean - truth) / (abs(mean) + abs(truth)))
    print(f"sMAPE {smape:.2f}  inside {np.mean((low <= truth) & (truth <= high)):.1%}  {seconds:.2f} s")


if __name__ == "__main__":
    main()
