"""Writes reference.json: posteriors from scikit-learn, and from 50-digit arithmetic where rounding matters.

Usage: pip install mpmath scikit-learn && python reference.py
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath as mp
import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

mp.mp.dps = 50
RANDOM = np.random.default_rng(0)
Case = dict[str, Any]


def inputs(rows: int, columns: int, noise: float, shift: float = 0.0) -> Case:
    x, queries = RANDOM.uniform(0, 4, (rows, columns)).round(3), RANDOM.uniform(-1, 5, (5, columns)).round(3)
    y = (np.sin(x).sum(axis=1) + noise**0.5 * RANDOM.standard_normal(rows)).round(9)
    return {"x": (x + shift).tolist(), "y": y.tolist(), "queries": (queries + shift).tolist(), "noise": noise}


def by_sklearn(kernel: sk.Kernel, columns: int) -> Case:
    case = inputs(20, columns, 0.05)
    gp = GaussianProcessRegressor(kernel, alpha=case["noise"], optimizer=None).fit(case["x"], case["y"])
    mean, std_dev = gp.predict(np.array(case["queries"]), return_std=True)
    return case | {"mean": list(mean), "variance": list(std_dev**2), "evidence": gp.log_marginal_likelihood_value_}


def by_mpmath(of_lag: Callable[[mp.mpf], mp.mpf], case: Case) -> Case:
    def covariance(a: list[list[float]], b: list[list[float]]) -> mp.matrix:
        return mp.matrix([[of_lag(abs(mp.mpf(p) - mp.mpf(q))) for (q,) in b] for (p,) in a])

    y, cross = mp.matrix(case["y"]), covariance(case["queries"], case["x"])
    matrix = covariance(case["x"], case["x"]) + mp.eye(len(y)) * case["noise"]
    inverse = matrix**-1
    explained = cross * inverse * cross.T
    return case | {
        "mean": [float(value) for value in cross * inverse * y],
        "variance": [float(of_lag(mp.mpf(0)) - explained[i, i]) for i in range(explained.rows)],
        "evidence": float(-((y.T * inverse * y)[0] + mp.log(mp.det(matrix)) + len(y) * mp.log(2 * mp.pi)) / 2),
    }


def matern52(lag: mp.mpf) -> mp.mpf:
    a = mp.sqrt(5) * lag / 3
    return (1 + a + a * a / 3) * mp.exp(-a)


def oscillator(lag: mp.mpf) -> mp.mpf:
    u, damping = 2 * mp.pi * lag / 5, mp.mpf(1) / 6
    nu = mp.sqrt(1 - damping**2)
    return mp.exp(-damping * u) * (mp.cos(nu * u) + damping / nu * mp.sin(nu * u))


def main() -> None:
    cases = {
        "rbf": by_sklearn(2.0 * sk.RBF([0.8, 1.5, 3.0]), 3),
        "materns": by_sklearn(sk.Matern(2.0, nu=0.5) + sk.Matern(1.0, nu=1.5) * sk.Matern(3.0, nu=2.5), 1),
        "rational_quadratic": by_sklearn(sk.RationalQuadratic(1.2, 0.7) + sk.DotProduct(0.5), 2),
        "periodic": by_sklearn(sk.ExpSineSquared(0.9, 1.7) + sk.DotProduct(1.0) ** 2, 1),
        "nearly_noise_free": by_mpmath(lambda lag: mp.exp(-(lag**2) / 2), inputs(25, 1, 1e-6)),
        "unix_times": by_mpmath(matern52, inputs(25, 1, 1e-6, shift=1.7e9)),
        "oscillator": by_mpmath(oscillator, inputs(25, 1, 1e-6)),
    }
    lines = ",\n".join(f'"{name}": {json.dumps(case)}' for name, case in cases.items())
    Path(__file__).with_name("reference.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
