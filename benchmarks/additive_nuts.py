"""Check additive posteriors against NumPyro's NUTS, on the same model. It needs numpyro."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from numpyro import distributions
from numpyro.infer import MCMC, NUTS
from scipy.special import expit

from credibly.design.additive.parsing import parse_model_formula
from credibly.models.additive.data import AdditiveData
from credibly.models.additive.result import fit_additive_model

numpyro.enable_x64()
ROW_COUNT, GROUP_COUNT = 300, 15


def sample_nuts(fitted, family):
    """Return draws of the coefficients of `y ~ z + s(x) + re(g)`."""
    posterior, (_, response, offset, _) = fitted.fit.posterior, fitted.fit.likelihoods
    linear, smooth, _ = posterior.design.priors
    design = np.hstack([block.to_dense() for block in posterior.design.blocks])

    def model():
        values = numpyro.sample("values", distributions.Normal(*posterior.hyperpriors[:2]))
        cutoff, smoothness, corner, group_sd = jnp.exp(values[:4])
        dispersion = jnp.exp(values[4]) if family == "gaussian" else 1.0
        corner = (smoothness * corner / cutoff) ** 2
        squares = smooth.spectrum.squared_frequencies[:, 0] / cutoff**2
        ratios = ((1 + corner) / (squares + corner)) ** (smoothness + 0.5)
        variances = ratios * dispersion * posterior.noise_variance / ROW_COUNT
        smooth_sds = (1 / variances + smooth.max_sd**-2) ** -0.5
        sds = jnp.concatenate([linear.sds, smooth_sds, jnp.full(GROUP_COUNT, group_sd)])
        # Each coefficient is scaled by its approximate posterior sd, so that NUTS mixes.
        scales = (sds**-2 + (design**2).sum(axis=0) / posterior.noise_variance / dispersion) ** -0.5
        scaled = numpyro.sample("scaled", distributions.Normal(0, sds / scales))
        predictor = offset + design @ numpyro.deterministic("coefficients", scales * scaled)
        likelihood = {
            "gaussian": distributions.Normal(predictor, dispersion**0.5),
            "binomial": distributions.Bernoulli(logits=predictor),
            "poisson": distributions.Poisson(jnp.exp(predictor)),
        }[family]
        numpyro.sample("y", likelihood, obs=response.y)

    sampler = MCMC(
        NUTS(model, target_accept_prob=0.9), num_warmup=1000, num_samples=10_000, progress_bar=False
    )
    sampler.run(jax.random.key(0))
    coefficients = np.array(sampler.get_samples()["coefficients"])
    coefficients[:, 0] += offset
    return coefficients, design


def main():
    rng = np.random.default_rng(0)
    x, z, g = rng.random(ROW_COUNT), rng.normal(size=ROW_COUNT), np.arange(ROW_COUNT) % GROUP_COUNT
    eta = np.sin(6 * x) + z / 2 + rng.normal(0, 0.5, GROUP_COUNT)[g]
    responses = {
        "gaussian": rng.normal(eta),
        "binomial": rng.binomial(1, expit(eta - 1)),
        "poisson": rng.poisson(np.exp(eta - 1)),
    }
    for family, y in responses.items():
        frame = pd.DataFrame({"x": x, "z": z, "g": g, "y": y})
        specification = parse_model_formula("y ~ z + s(x) + re(g)", frame, {}, is_restricted=True)
        result = fit_additive_model(AdditiveData.from_inputs(frame, specification, family, {}), 0)
        expected, design = sample_nuts(result.fitted, family)
        # The statistics are the parametric coefficients, and the predictor in every row.
        matrix = np.vstack([np.eye(2, design.shape[1]), design]).T
        actual, expected = result.distribution.draws.coefficients @ matrix, expected @ matrix
        shifts = np.abs(actual.mean(axis=0) - expected.mean(axis=0)) / expected.std(axis=0)
        ratios = actual.std(axis=0) / expected.std(axis=0)
        print(
            f"{family}: means differ by at most {shifts.max():.2f} sds; ratios of sds are "
            f"{ratios.min():.2f} to {ratios.max():.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
