"""Fits another library to labels, counts, heavy tails or several outputs, and scores it on held-out rows.

Usage: likelihoods.py PEER MODEL STEM

STEM names the files STEM_train.csv and STEM_test.csv, whose last column is the target; under `outputs`, the one before
it numbers the outputs from 0. The kernel is a Matérn 5/2 with one length scale for each standardised column. Prints one
JSON object, with the seconds to fit and predict, the negative log predictive density and the mean absolute error.
"""

import importlib
import json
import sys
import time
import warnings
from collections.abc import Callable
from types import ModuleType

import numpy as np
from scipy import special, stats

Scores = tuple[np.ndarray, np.ndarray]  # for each held-out row: the log density of its target, and the error
# GPBoost's manual advises its Vecchia approximation for large data.
MOST_EXACT_ROWS = 3000


def latent_scores(
    mean: np.ndarray, variance: np.ndarray, log_density: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The log density of each target, averaged over its normal latent value."""
    nodes, weights = special.roots_hermitenorm(120)
    values = mean.ravel() + np.outer(nodes, np.sqrt(np.maximum(variance.ravel(), 0)))
    return np.asarray(special.logsumexp(log_density(values), b=weights[:, None] / weights.sum(), axis=0))


def label_scores(chances: np.ndarray, truth: np.ndarray) -> Scores:
    if chances.shape[1] == 1:
        chances = np.hstack([1 - chances, chances])
    return np.log(np.choose(truth.astype(int), chances.T)), chances.argmax(axis=1) != truth


def count_scores(mean: np.ndarray, variance: np.ndarray, truth: np.ndarray) -> Scores:
    densities = latent_scores(mean, variance, lambda f: stats.poisson.logpmf(truth, np.exp(f)))
    return densities, np.exp(mean + variance / 2).ravel() - truth


def tail_scores(mean: np.ndarray, variance: np.ndarray, scale: float, freedom: float, truth: np.ndarray) -> Scores:
    return latent_scores(mean, variance, lambda f: stats.t.logpdf(truth, freedom, f, scale)), mean.ravel() - truth


def sklearn(
    library: ModuleType, model: str, x: np.ndarray, y: np.ndarray, queries: np.ndarray, truth: np.ndarray
) -> Scores:
    kernel = 1.0 * library.kernels.Matern(np.ones(x.shape[1]), nu=2.5)
    return label_scores(library.GaussianProcessClassifier(kernel).fit(x, y).predict_proba(queries), truth)


def boosting(
    library: ModuleType, model: str, x: np.ndarray, y: np.ndarray, queries: np.ndarray, truth: np.ndarray
) -> Scores:
    return label_scores(library.HistGradientBoostingClassifier(random_state=0).fit(x, y).predict_proba(queries), truth)


def gpboost(
    library: ModuleType, model: str, x: np.ndarray, y: np.ndarray, queries: np.ndarray, truth: np.ndarray
) -> Scores:
    if model == "labels" and y.max() > 1:
        sys.exit()  # It takes two classes only.
    gp = library.GPModel(
        likelihood={"labels": "bernoulli_probit", "counts": "poisson", "tails": "t"}[model],
        gp_coords=x,
        cov_function="matern_ard",
        cov_fct_shape=2.5,
        gp_approx="none" if len(x) <= MOST_EXACT_ROWS else "vecchia",
    )
    gp.fit(y, X=np.ones((len(x), 1)))
    level = np.ones((len(queries), 1))
    found = gp.predict(gp_coords_pred=queries, X_pred=level, predict_response=False, predict_var=True)
    mean, variance = found["mu"], found["var"]
    if model == "labels":
        return label_scores(special.ndtr(mean / np.sqrt(1 + variance))[:, None], truth)
    if model == "counts":
        return count_scores(mean, variance, truth)
    scale, freedom = np.ravel(gp.get_aux_pars())[:2]
    return tail_scores(mean, variance, scale, freedom, truth)


def gpy(
    library: ModuleType, model: str, x: np.ndarray, y: np.ndarray, queries: np.ndarray, truth: np.ndarray
) -> Scores:
    """Several outputs, each standardised, under one coregionalised kernel of rank 2."""
    seen, asked = x[:, -1].astype(int), queries[:, -1].astype(int)
    groups = [np.flatnonzero(seen == output) for output in range(seen.max() + 1)]
    levels, units = (np.array([measure(y[rows]) for rows in groups]) for measure in (np.mean, np.std))
    scaled = ((y - levels[seen]) / units[seen])[:, None]
    base = library.kern.Matern52(x.shape[1] - 1, ARD=True)
    kernel = library.util.multioutput.ICM(x.shape[1] - 1, len(groups), base, W_rank=2)
    np.random.seed(0)
    gp = library.models.GPCoregionalizedRegression([x[g, :-1] for g in groups], [scaled[g] for g in groups], kernel)
    gp.optimize()
    mean, variance = gp.predict(queries, Y_metadata={"output_index": asked[:, None]})
    errors = levels[asked] + units[asked] * mean.ravel() - truth
    return stats.norm.logpdf(errors, scale=units[asked] * np.sqrt(variance.ravel())), errors


PEERS = {
    "sklearn": (sklearn, "sklearn.gaussian_process"),
    "boosting": (boosting, "sklearn.ensemble"),
    "gpboost": (gpboost, "gpboost"),
    "gpy": (gpy, "GPy"),
}


def main(peer: str, model: str, stem: str) -> None:
    warnings.simplefilter("ignore")
    run, module = PEERS[peer]
    library = importlib.import_module(module)
    train, test = (np.loadtxt(f"{stem}_{part}.csv", delimiter=",", skiprows=1) for part in ("train", "test"))
    # GPBoost refuses a constant column.
    varies = np.ptp(train, axis=0) > 0
    train, test = train[:, varies], test[:, varies]
    inputs = slice(0, -2 if model == "outputs" else -1)
    centres, spreads = train[:, inputs].mean(axis=0), train[:, inputs].std(axis=0)
    for table in train, test:
        table[:, inputs] = (table[:, inputs] - centres) / spreads
    start = time.perf_counter()
    densities, errors = run(library, model, train[:, :-1], train[:, -1].copy(), test[:, :-1], test[:, -1])
    seconds = time.perf_counter() - start
    print(json.dumps({"peer": peer, "seconds": seconds, "nlpd": -densities.mean(), "error": np.abs(errors).mean()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
