"""Check the latent Gaussian sampler against nutpie's NUTS, on the same model."""

import numpy as np
from scipy.special import logsumexp, softmax

from credibly.inference.mcmc.diagnostics import Diagnostics


def sample_statistics(fits, evaluate, compute_statistics, rng):
    """Return `compute_statistics` of each NUTS draw of the predictor, as (chain, draw, statistic).

    `evaluate` returns the log likelihood and the gradient of each row of predictors. Each of `fits`
    fixes the hyperparameters. A change of variables for each lets NUTS mix with the hyperparameters
    marginalized out.
    """
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    approximations = [fit.approximation for fit in fits]
    design = approximations[0].prior.design
    dimension = len(approximations[0].mode)
    sds = np.array([approximation.prior.sds for approximation in approximations])
    modes = np.array([approximation.mode for approximation in approximations])
    covariance_factors = np.array([approximation.factor for approximation in approximations])
    log_priors = (
        np.array([fit.approximation.prior.log_prior for fit in fits])
        + np.linalg.slogdet(covariance_factors)[1]
    )
    stacked_factors = np.vstack(covariance_factors)

    def evaluate_conditionals(z):
        normals = modes + covariance_factors @ z
        log_likelihoods, gradients = evaluate(predictors := sds * normals @ design.T)
        log_joint = log_priors + log_likelihoods - (normals**2).sum(1) / 2
        return predictors, log_joint, gradients @ design * sds - normals

    def evaluate_log_density(z):
        _, log_joint, gradients = evaluate_conditionals(z)
        gradient = (softmax(log_joint)[:, None] * gradients).ravel() @ stacked_factors
        return logsumexp(log_joint), gradient

    def sample_statistic(z):
        predictors, log_joint, _ = evaluate_conditionals(z)
        return compute_statistics(predictors[rng.choice(len(fits), p=softmax(log_joint))])

    make_expand_function = lambda *_: lambda z: {"z": z.copy()}  # noqa: E731
    model = from_pyfunc(
        dimension,
        lambda: evaluate_log_density,
        make_expand_function,
        [np.dtype(float)],
        [(dimension,)],
        ["z"],
    )
    trace = nutpie.sample(model, draws=2500, chains=4, cores=1, seed=0, progress_bar=False)
    return np.apply_along_axis(sample_statistic, 2, np.asarray(trace.posterior["z"]))


def compare_draws(nuts_draws, our_draws, diagnostics):
    """Print how the means and sds of `our_draws` differ from those of `nuts_draws`.

    `our_draws` has shape (draw, statistic), and comes from a sampler with these `diagnostics`.
    """
    nuts_ess = Diagnostics.from_draws(nuts_draws.swapaxes(0, 1)).ess
    nuts_draws = np.vstack(nuts_draws)
    our_ess = len(our_draws) * diagnostics.ess / diagnostics.draws
    z_scores = (
        (our_draws.mean(0) - nuts_draws.mean(0))
        / our_draws.std(0)
        / np.sqrt(1 / nuts_ess + 1 / our_ess)
    )
    print(
        f"nutpie, {nuts_ess:.0f} effective draws. "
        f"Differences in standard errors: {z_scores.round(1)}"
    )
    print(f"Ratios of sds: {(our_draws.std(0) / nuts_draws.std(0)).round(3)}")
