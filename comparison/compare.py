#!/usr/bin/env python3
"""Installs other Gaussian-process libraries, times them and this crate in turn, and prints a table.

It needs Python 3.11, cargo, about 8 GB under target/comparison, and a machine that is doing nothing else.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import venv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
WORK = HERE.parent / "target" / "comparison"
PYTHON_PEERS = ["gpflash", "sklearn", "gpytorch", "tinygp", "celerite2", "gpboost"]
RUST_PEERS = ["gprx", "egobox"]
FIT_PEERS = {
    "exact": ["gpflash", "sklearn", "gpytorch"],
    "sparse": ["gpytorch-sparse"],
    "vecchia": ["gpboost"],
    "scalable": ["gpytorch-sparse"],
    "scalable-map": ["gpboost"],
}
READ_PEERS = {"labels": ["sklearn", "gpboost"], "counts": ["gpboost"], "tails": ["gpboost"], "outputs": ["gpy"]}
WORKLOADS = """
    assemble:n=4000 condition:n=100 condition:n=1000 condition:n=4000 gradient:n=100 gradient:n=1000 gradient:n=3000
    predict:n=100,m=1 predict:n=100,m=10000 predict:n=1000,m=10000 predict:n=2311,m=7 mean:n=1000,m=50000
    prior_smooth:m=2000,d=1 prior_rough:m=2000,d=2 posterior:n=500,m=2000
    series:n=1000000,d=1 series_gradient:n=1000000,d=1
    series_cycles:n=100000,m=3,d=1 series_cycles:n=100000,m=8,d=1
    series_means:n=100000,m=8,d=1 series_draws:n=100000,m=8,d=1,draws=10
    sparse_gradient:n=50000,m=512 vecchia:n=100000,m=20,d=2 hybrid:n=10000,m=200
"""
# Draws are random and each library picks its own inducing points, so those workloads have no check.
TOLERANCES = {"vecchia": 2e-3, "hybrid": math.inf, "sparse_gradient": math.inf, "posterior": math.inf}
# These hold this crate and OpenBLAS to AVX2. GpFlash crashes if it is given the core type without the cache size.
AVX2 = {"GAUSSIAN_PROCESS_SIMD": "avx2", "OPENBLAS_CORETYPE": "Haswell", "OPENBLAS_L2_SIZE": "512"}

Record = dict[str, Any]


def records(*command: str | Path) -> list[Record]:
    """Runs a program that prints lines of JSON."""
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def build(manifest: Path, *target: str) -> str:
    messages = records("cargo", "build", "--release", "--message-format=json", "--manifest-path", manifest, *target)
    return [str(message["executable"]) for message in messages if message.get("executable")][-1]


def install_peers(peers: Sequence[str]) -> Path:
    python = WORK / "venv" / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not python.parent.exists():
        venv.create(WORK / "venv", with_pip=True)
    packages = sorted({"scikit-learn", "pandas", *peers} - {"sklearn", *RUST_PEERS})
    subprocess.run([python, "-m", "pip", "install", "-q", "-c", HERE / "constraints.txt", *packages], check=True)
    return python


def agrees(ours: Record, theirs: Record) -> bool:
    if ours["check"] is None or theirs["check"] is None:
        return True
    # GpFlash adds a little to the diagonal.
    tolerance = TOLERANCES.get(ours["workload"].partition(":")[0], 1e-4 if theirs["peer"] == "gpflash" else 1e-6)
    return math.isclose(ours["check"], theirs["check"], rel_tol=tolerance)


def product_share(workload: str, seconds: float, rate: float) -> str:
    """The floating-point operations of the factorisations and solves, as a share of what a matrix product does."""
    kind, _, options = workload.partition(":")
    size = {key: int(value) for key, value in (option.split("=") for option in options.split(","))}
    n, m, draws = size.get("n", 1), size.get("m", 1), size.get("draws", 100)
    operations = {
        "condition": n**3 / 3,
        "gradient": n**3,
        "predict": n * n * m,
        "prior_rough": m**3 / 3 + m * m * draws,
        "posterior": n * n * m + n * m * m + m**3 / 3 + m * m * draws,
        "sparse_gradient": 4 * n * m * m,
    }
    return f"{operations[kind] / seconds / rate:.0%}" if kind in operations else ""


def milliseconds(record: Record) -> str:
    rounded = float(f"{1e3 * record['seconds']:.3g}")
    return f"{rounded:g}"


def compare_speed(workloads: Sequence[str], peers: Sequence[str], ours: str, python: Path) -> bool:
    def program(peer: str) -> list[str | Path]:
        if peer in RUST_PEERS:
            return [build(HERE / "rust" / "Cargo.toml", "--target-dir", str(WORK))]
        return [python, HERE / "peers.py"]

    # A process for each library, so that no idle threads slow the next.
    theirs = [record for peer in peers for record in records(*program(peer), peer, *workloads)]
    (product,) = records(*program("numpy"), "numpy", "product:m=2000,d=2000")
    results = records(ours, *workloads)
    rate, all_agree = 2 * 2000**3 / product["seconds"], True
    print(f"NumPy's matrix product reaches {rate / 1e9:.0f} GFLOP/s.\n")
    print("| workload | this crate, ms | fastest peer, ms | times faster | share of a product |")
    print("|---|--:|---|--:|--:|")
    for result in results:
        workload, seconds = result["workload"], result["seconds"]
        rivals = [record for record in theirs if record["workload"] == workload]
        for rival in (rival for rival in rivals if not agrees(result, rival)):
            print(f"{workload}: {rival['peer']} gets {rival['check']}, not {result['check']}", file=sys.stderr)
            all_agree = False
        best = min(rivals, key=lambda record: record["seconds"], default=None)
        versus = f"{milliseconds(best)} {best['peer']} | {best['seconds'] / seconds:.1f}" if best else "|"
        print(f"| `{workload}` | {milliseconds(result)} | {versus} | {product_share(workload, seconds, rate)} |")
    return all_agree


def compare_fits(fits: Sequence[Sequence[str]], peers: Sequence[str], ours: str, python: Path) -> None:
    print("| data | library | seconds | evidence | test RMSE | inside the 95% interval |")
    print("|---|---|--:|--:|--:|--:|")
    for model, stem in fits:
        rivals = [peer for peer in FIT_PEERS[model] if peer.partition("-")[0] in peers]
        theirs = [record for peer in rivals for record in records(python, HERE / "fits.py", peer, stem)]
        for record in records(ours, f"fit_{model}:{stem}") + theirs:
            scores = "{seconds:.3g} | {log_marginal_likelihood:.2f} | {rmse:.4g} | {coverage95:.1%}".format(**record)
            print(f"| {Path(stem).name} | {record['peer']} | {scores} |", flush=True)


def compare_likelihoods(fits: Sequence[Sequence[str]], ours: str, python: Path) -> None:
    print("| data | library | seconds | nlpd | error |")
    print("|---|---|--:|--:|--:|")
    for model, stem in fits:
        kind, _, solver = model.partition("_")
        rivals = ["boosting"] if kind == "labels" and solver else READ_PEERS[kind]
        theirs = [record for peer in rivals for record in records(python, HERE / "likelihoods.py", peer, kind, stem)]
        for record in records(ours, f"read_{model}:{stem}") + theirs:
            scores = "{peer} | {seconds:.3g} | {nlpd:.3f} | {error:.3f}".format(**record)
            print(f"| {Path(stem).name} | {scores} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS.split(), help="such as condition:n=500,d=2")
    fit_help = f"instead, fit STEM_train.csv and score STEM_test.csv; MODEL is one of {', '.join(FIT_PEERS)}"
    parser.add_argument("--fit", nargs=2, action="append", metavar=("MODEL", "STEM"), help=fit_help)
    read_help = f"as --fit, for MODEL in {', '.join(READ_PEERS)}; add _scalable to one for that solver"
    parser.add_argument("--read", nargs=2, action="append", metavar=("MODEL", "STEM"), help=read_help)
    parser.add_argument("--bands", action="store_true", help="instead, score intervals on functions that are known")
    parser.add_argument("--peer", action="append", choices=PYTHON_PEERS + RUST_PEERS, help="only this library")
    parser.add_argument("--avx2", action="store_true", help="hold this crate, GpFlash and NumPy to AVX2")
    arguments = parser.parse_args()
    if any(model not in FIT_PEERS for model, _ in arguments.fit or []):
        parser.error(f"MODEL must be one of {', '.join(FIT_PEERS)}")
    if any(model.removesuffix("_scalable") not in READ_PEERS for model, _ in arguments.read or []):
        parser.error(f"MODEL must be one of {', '.join(READ_PEERS)}")
    for name in AVX2:
        os.environ.pop(name, None)
    os.environ.update(AVX2 if arguments.avx2 else {})
    peers = arguments.peer or (["sklearn", "gpytorch"] if arguments.bands else PYTHON_PEERS + RUST_PEERS)
    peers = ["gpboost", "GPy", "matplotlib"] if arguments.read else peers
    ours, python = build(HERE.parent / "Cargo.toml", "--bench", "workloads"), install_peers(peers)
    if arguments.bands:
        subprocess.run([python, HERE / "bands.py", ours, *peers], check=True)
    elif arguments.read:
        compare_likelihoods(arguments.read, ours, python)
    elif arguments.fit:
        compare_fits(arguments.fit, peers, ours, python)
    elif not compare_speed(arguments.workloads, peers, ours, python):
        sys.exit("The checks differ, so those times are not of the same work.")


if __name__ == "__main__":
    main()
