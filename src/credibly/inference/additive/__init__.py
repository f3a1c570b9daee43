"""The posterior of an additive predictor with any number of terms and rows.

1. `sites` replaces each row's likelihood by a normal one, exactly for a Gaussian response.
2. `system` then gives the posterior of the coefficients at any hyperparameters.
3. `hyperparameters` finds their mode, and integrates them by importance sampling.
4. `correction` restores the exact likelihood where the normal one is inaccurate.
"""
