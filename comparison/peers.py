"""Times one Python library. Usage: peers.py PEER WORKLOAD...

Prints a line of JSON for each workload that the library can do. A first run absorbs compilation.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable

import numpy as np

NOISE = 0.01

Job = Callable[[], float]


def uniform(count: int, seed: int) -> np.ndarray:
    """The first `count` outputs of SplitMix64(seed), as doubles in [0, 1)."""
    z = np.uint64(seed) + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


class Workload:
    """The inputs of one workload; docs/performance.md defines them."""

    def __init__(self, spec: str) -> None:
        self.kind, _, sizes = spec.partition(":")
        size = {k: int(v) for k, v in (s.split("=") for s in sizes.split(",") if s)}
        self.n, self.m, self.d = size.get("n", 1), size.get("m", 1), size.get("d", 8)
        self.draws = size.get("draws", 100)
        self.x = uniform(self.n * self.d, 1).reshape(self.n, self.d)
        self.query = uniform(self.m * self.d, 2).reshape(self.m, self.d)
        self.scales = 0.5 + np.arange(self.d) / self.d
        if self.kind.startswith("series"):
            self.x = np.cumsum(self.x * 0.1, axis=0)
        self.y = np.sin(3 * self.x).sum(axis=1) + 0.3 * (uniform(self.n, 3) - 0.5)


def sklearn_job(w: Workload) -> Job | None:
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    kernel = kernels.ConstantKernel() * kernels.Matern(w.scales, nu=2.5)

    def fitted(k: kernels.Kernel = kernel, alpha: float = NOISE) -> GaussianProcessRegressor:
        return GaussianProcessRegressor(k, alpha=alpha, optimizer=None).fit(w.x, w.y)

    match w.kind:
        case "assemble":
            matern = kernel.k2
            return lambda: matern(w.x)[0].sum()
        case "condition":
            return lambda: fitted(kernel.k2).log_marginal_likelihood_value_
        case "gradient":
            gp = fitted(kernel + kernels.WhiteKernel(NOISE), 0.0)
            return lambda: gp.log_marginal_likelihood(gp.kernel_.theta, True, False)[1].sum()
        case "predict":
            gp = fitted(kernel.k2)
            return lambda: (gp.predict(w.query, return_std=True)[1] ** 2).sum()
        case "mean":
            gp = fitted(kernel.k2)
            return lambda: gp.predict(w.query).sum()
        case "prior_smooth" | "prior_rough" | "posterior":
            prior = kernels.RBF(0.1) if w.kind == "prior_smooth" else kernels.Matern(0.1, nu=1.5)
            gp = fitted(kernel.k2) if w.kind == "posterior" else GaussianProcessRegressor(prior)
            return lambda: gp.sample_y(w.query, w.draws).size
    return None


def gpytorch_job(w: Workload) -> Job | None:
    import gpytorch as gpt
    import torch

    torch.set_default_dtype(torch.float64)
    gpt.settings.max_cholesky_size(10**9).__enter__()  # exact answers at every size
    gpt.settings.debug(False).__enter__()
    x, y, query = map(torch.from_numpy, (w.x, w.y, w.query))
    parts = query.split(500)  # in one batch it builds a query-by-query matrix
    matern = gpt.kernels.MaternKernel(2.5, ard_num_dims=w.d).initialize(lengthscale=torch.from_numpy(w.scales))
    kernel = matern
    likelihood = gpt.likelihoods.GaussianLikelihood().initialize(noise=NOISE)
    if w.kind.endswith("gradient"):
        kernel = gpt.kernels.ScaleKernel(matern).initialize(outputscale=1.0)
    if w.kind == "sparse_gradient":
        kernel = gpt.kernels.InducingPointKernel(kernel, query, likelihood)
        kernel.inducing_points.requires_grad_(False)

    class Model(gpt.models.ExactGP):
        def __init__(self) -> None:
            super().__init__(x, y, likelihood)
            self.kernel = kernel

        def forward(self, points: torch.Tensor) -> gpt.distributions.MultivariateNormal:
            return gpt.distributions.MultivariateNormal(torch.zeros(len(points)), self.kernel(points))

    model = Model()
    evidence = gpt.mlls.ExactMarginalLogLikelihood(likelihood, model)

    def gradient() -> float:
        model.zero_grad()
        value = evidence(model(x), y) * w.n
        value.backward()
        if w.kind == "sparse_gradient":
            return value.item()
        # d/d log(value) from d/d raw, where value = softplus(raw) + floor
        pairs = [
            (kernel.raw_outputscale, kernel.outputscale),
            (matern.raw_lengthscale, matern.lengthscale),
            (likelihood.raw_noise, likelihood.noise),
        ]
        return sum((raw.grad / torch.sigmoid(raw) * natural).sum().item() for raw, natural in pairs)

    def mean() -> float:
        with gpt.settings.skip_posterior_variances():
            return sum(model(part).mean.sum().item() for part in parts)

    def draw(k: gpt.kernels.Kernel) -> Job:
        k.initialize(lengthscale=0.1)
        normal = gpt.distributions.MultivariateNormal
        return lambda: normal(torch.zeros(w.m), k(query)).sample(torch.Size([w.draws])).numel()

    if w.kind in ("gradient", "sparse_gradient"):
        return gradient
    torch.set_grad_enabled(False)
    if w.kind in ("predict", "mean", "posterior"):
        model.eval()
        gpt.settings.fast_pred_var().__enter__()  # caches an exact inverse root, as Cholesky is forced
    return {
        "assemble": lambda: kernel(x).to_dense()[0].sum().item(),
        "condition": lambda: evidence(model(x), y).item() * w.n,
        "predict": lambda: sum(model(part).variance.sum().item() for part in parts),
        "mean": mean,
        "prior_smooth": draw(gpt.kernels.RBFKernel()),
        "prior_rough": draw(gpt.kernels.MaternKernel(1.5)),
        "posterior": lambda: model(query).sample(torch.Size([w.draws])).numel(),
    }.get(w.kind)


def tinygp_job(w: Workload) -> Job | None:
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp
    from tinygp import GaussianProcess, kernels, transforms

    euclidean = kernels.distance.L2Distance()
    x, y, query = map(jnp.asarray, (w.x, w.y, w.query))
    theta = jnp.log(jnp.array([1.0, NOISE, *w.scales]))
    key = jax.random.key(0)

    def kernel(t: jax.Array) -> kernels.Kernel:
        if w.kind == "series_cycles":
            first, *others = (kernels.quasisep.SHO(np.pi * k, 3.0) for k in range(1, w.m + 1))
            return sum(others, first)
        if w.kind.startswith("series"):
            return kernels.quasisep.Matern32(jnp.exp(t[2]), jnp.exp(t[0] / 2))
        return jnp.exp(t[0]) * transforms.Linear(jnp.exp(-t[2:]), kernels.Matern52(distance=euclidean))

    def process(t: jax.Array, points: jax.Array) -> GaussianProcess:
        if w.kind.startswith("series"):
            return GaussianProcess(kernel(t), points[:, 0], diag=jnp.exp(t[1]), assume_sorted=True)
        return GaussianProcess(kernel(t), points, diag=jnp.exp(t[1]))

    def job(f: Callable[..., jax.Array], *args: object, check: Callable[[np.ndarray], float] = np.sum) -> Job:
        compiled = jax.jit(f)
        return lambda: check(np.asarray(compiled(*args)))

    def evidence(t: jax.Array, points: jax.Array, values: jax.Array) -> jax.Array:
        return process(t, points).log_probability(values)

    match w.kind:
        case "assemble":
            return job(lambda t, a: kernel(t)(a, a), theta, x, check=lambda k: k[0].sum())
        case "condition" | "series" | "series_cycles":
            return job(evidence, theta, x, y)
        case "gradient" | "series_gradient":
            return job(jax.grad(evidence), theta, x, y)
        case "predict":
            return job(lambda gp, v, q: gp.condition(v, q, diag=0.0).gp.variance, process(theta, x), y, query)
        case "mean":
            return job(lambda gp, v, q: gp.predict(v, q), process(theta, x), y, query)
        case "prior_smooth" | "prior_rough":
            k = kernels.ExpSquared(0.1) if w.kind == "prior_smooth" else kernels.Matern32(0.1, euclidean)
            return job(lambda q: GaussianProcess(k, q).sample(key, (w.draws,)), query, check=np.size)
        case "posterior":
            return job(
                lambda gp, v, q: gp.condition(v, q).gp.sample(key, (w.draws,)),
                process(theta, x),
                y,
                query,
                check=np.size,
            )
    return None


def celerite2_job(w: Workload) -> Job | None:
    import celerite2

    if w.kind == "series":
        kernel = celerite2.terms.Matern32Term(sigma=1.0, rho=w.scales[0], eps=1e-4)
    elif w.kind in ("series_cycles", "series_means", "series_draws"):
        cycles = (celerite2.terms.SHOTerm(sigma=1.0, rho=2 / k, Q=3.0) for k in range(1, w.m + 1))
        kernel = celerite2.terms.TermSum(*cycles)
    else:
        return None
    times = np.ascontiguousarray(w.x[:, 0])

    def job() -> float:
        gp = celerite2.GaussianProcess(kernel)
        gp.compute(times, diag=NOISE)
        if w.kind == "series_draws":
            return gp.sample(size=w.draws).size
        return gp.predict(w.y, t=times + 0.01).sum() if w.kind == "series_means" else gp.log_likelihood(w.y)

    return job


def gpboost_job(w: Workload) -> Job | None:
    if w.kind not in ("vecchia", "hybrid"):
        return None
    import gpboost

    def hybrid_evidence() -> float:
        model = gpboost.GPModel(
            gp_coords=w.x,
            cov_function="matern_ard",
            cov_fct_shape=2.5,
            gp_approx="full_scale_vecchia",
            num_ind_points=w.m,
            num_neighbors=30,
        )
        return -model.neg_log_likelihood(np.array([NOISE, 1.0, *w.scales]), w.y)

    def evidence() -> float:
        model = gpboost.GPModel(
            gp_coords=w.x, cov_function="matern", cov_fct_shape=1.5, gp_approx="vecchia", num_neighbors=w.m
        )
        return -model.neg_log_likelihood(np.array([NOISE, 1.0, 0.1]), w.y)

    return hybrid_evidence if w.kind == "hybrid" else evidence


def gpflash_job(w: Workload) -> Job | None:
    if w.kind not in ("condition", "gradient", "predict", "mean"):
        return None
    import gpflash

    options = gpflash.OptzOptions()
    options.model_options.has_mean_model_constant = False
    gp, values = gpflash.GaussianProcess(options), gpflash.HpVal()
    values.hp_gamma_vec, values.hp_sig2_k, values.hp_sig2_f_val = 1 / w.scales, 1.0, NOISE
    learned_noise = {"sig2_f_val": -1.0}

    def gradient() -> float:
        by = gp.eval_mll(w.x, w.y, values, return_mll_gradient=True, **learned_noise).mll_hp_grad_struct
        return by.d_mll_d_hp_sig2_k + NOISE * by.d_mll_d_hp_sig2_f_val - (by.d_mll_d_hp_gamma_vec / w.scales).sum()

    if w.kind in ("predict", "mean"):
        gp.make_posterior(w.x, w.y, values, **learned_noise)
    return {
        "condition": lambda: gp.eval_mll(w.x, w.y, values, **learned_noise).mll,
        "gradient": gradient,
        "predict": lambda: gp.predict(w.query).var_post_vec.sum(),
        "mean": lambda: gp.predict(w.query, return_var=False).mean_post_vec.sum(),
    }[w.kind]


def numpy_job(w: Workload) -> Job | None:
    """The rate against which dense work is measured."""
    other = w.query.T.copy()
    return (lambda: (w.query @ other)[0, 0]) if w.kind == "product" else None


PEERS = {
    "numpy": numpy_job,
    "gpflash": gpflash_job,
    "sklearn": sklearn_job,
    "gpytorch": gpytorch_job,
    "tinygp": tinygp_job,
    "celerite2": celerite2_job,
    "gpboost": gpboost_job,
}


def best_time(job: Job) -> tuple[float, float]:
    """The best of at least two runs, and of as many as fit in a second."""
    check = job()
    times: list[float] = []
    while len(times) < 2 or sum(times) < 1.0:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times), float(check)


def main() -> None:
    peer, *workloads = sys.argv[1:]
    warnings.simplefilter("ignore")
    for spec in workloads:
        if "torch" in sys.modules:
            sys.modules["torch"].set_grad_enabled(True)
        if job := PEERS[peer](Workload(spec)):
            seconds, check = best_time(job)
            print(json.dumps({"workload": spec, "peer": peer, "seconds": seconds, "check": check}), flush=True)


if __name__ == "__main__":
    main()
