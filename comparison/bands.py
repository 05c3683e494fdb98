"""Scores the 95% intervals of default fits on functions that are known, and prints a table.

Usage: bands.py WORKLOADS PEER...      WORKLOADS is this crate's benchmark program

A cell holds the share of the function inside its interval, the share of new readings inside theirs, and the
function's interval score: the width plus 40 times any miss, in standard deviations of the function. A fit that
fails in another library is left out of its cell.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from compare import HERE, Record, records

SEED, QUERIES = 20270108, 100
NOISES = [0.0, 0.03, 0.1, 0.3, 1.0]  # in standard deviations of the function
SIZES = [(1, 5), (1, 12), (1, 40), (2, 9), (2, 100), (4, 15), (4, 50), (8, 10), (8, 30), (8, 100)]

Function = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def matern(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A draw with ν = 3/2 or 5/2, whose length scales are from a tenth to 1.5 of the cube's diagonal."""
    scaled = x / np.exp(rng.uniform(np.log(0.1), np.log(1.5), x.shape[1])) / np.sqrt(x.shape[1])
    is_smooth = rng.random() < 0.5
    r = np.sqrt(5 if is_smooth else 3) * np.linalg.norm(scaled[:, None] - scaled, axis=2)
    values, vectors = np.linalg.eigh((1 + r + is_smooth * r**2 / 3) * np.exp(-r))
    return np.asarray(vectors @ (np.sqrt(values.clip(0)) * rng.standard_normal(len(x))))


def gramacy_lee(x: np.ndarray, _: np.random.Generator) -> np.ndarray:
    t = 0.5 + 2 * x[:, 0]
    return np.asarray(np.sin(10 * np.pi * t) / (2 * t) + (t - 1) ** 4)


def currin(x: np.ndarray, _: np.random.Generator) -> np.ndarray:
    ratio = np.polyval([2300, 1900, 2092, 60], x[:, 0]) / np.polyval([100, 500, 4, 20], x[:, 0])
    return np.asarray((1 - np.exp(-0.5 / x[:, 1])) * ratio)


def ishigami(x: np.ndarray, _: np.random.Generator) -> np.ndarray:
    a, b, c = np.pi * (2 * x.T - 1)
    return np.asarray(np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2)


def friedman(x: np.ndarray, _: np.random.Generator) -> np.ndarray:
    a, b, c, d, e = x.T
    return np.asarray(10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e)


def borehole(x: np.ndarray, _: np.random.Generator) -> np.ndarray:
    low = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    rw, r, tu, hu, tl, hl, length, kw = (low + (high - low) * x).T
    resistance = np.log(r / rw) * (1 + tu / tl) + 2 * length * tu / (rw**2 * kw)
    return np.asarray(2 * np.pi * tu * (hu - hl) / resistance)


SETTINGS: list[tuple[Function, int, int, int]] = [(matern, columns, rows, 100) for columns, rows in SIZES]
SETTINGS += [(gramacy_lee, 1, 30, 20), (currin, 2, 20, 20), (ishigami, 3, 60, 20), (friedman, 5, 50, 20)]
SETTINGS += [(borehole, 8, 40, 20)]


@dataclass
class Trial:
    x: np.ndarray
    f: np.ndarray
    y: np.ndarray

    def question(self) -> Record:
        return {"x": self.x[QUERIES:].tolist(), "y": self.y[QUERIES:].tolist(), "queries": self.x[:QUERIES].tolist()}

    def score(self, answer: Record) -> list[float]:
        (lower, upper), (least, most) = np.array(answer["function"]), np.array(answer["readings"])
        f, y = self.f[:QUERIES], self.y[:QUERIES]
        miss = np.maximum(lower - f, 0) + np.maximum(f - upper, 0)
        score = np.mean(upper - lower + 40 * miss) / self.f.std()
        return [float(np.mean(miss == 0)), float(np.mean((least <= y) & (y <= most))), float(score)]


def main() -> None:
    ours, *peers = sys.argv[1:]
    rng = np.random.default_rng(SEED)
    print("| function | columns | rows | this crate |", *(f"{peer} |" for peer in peers))
    print("|---|--:|--:|---|" + "---|" * len(peers))
    for function, columns, rows, count in SETTINGS:
        trials = []
        for index in range(count):
            x = rng.random((QUERIES + rows, columns))
            f = function(x, rng)
            trials.append(Trial(x, f, f + NOISES[index % len(NOISES)] * f.std() * rng.standard_normal(len(f))))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "questions.json"
            path.write_text(json.dumps([trial.question() for trial in trials]))
            answers = [records(ours, f"bands:{path}")]
            answers += [records(sys.executable, HERE / "fits.py", peer, path) for peer in peers]
        means = (np.mean([t.score(a) for t, a in zip(trials, own, strict=True) if a], axis=0) for own in answers)
        cells = ("{:.1%}, {:.1%}, {:.2f} |".format(*mean) for mean in means)
        print(f"| `{function.__name__}` | {columns} | {rows} |", *cells, flush=True)


if __name__ == "__main__":
    main()
