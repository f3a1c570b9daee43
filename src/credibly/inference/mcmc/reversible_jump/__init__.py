"""Reversible-jump MCMC for a mixture with an unknown number of components, from binned data.

Observations are never allocated to components, since allocation makes the usual samplers slow for
large n. Each step updates all parameters under the Fisher metric (Girolami and Calderhead, 2011),
and proposes a birth or death, and a split or merge (Richardson and Green, 1997).

A *state* has shape (component_count, 3). Its columns are the log of the gamma weight, the logit of
the mode, and the log width. Components are unordered, so the prior density of k of them has a
factor k!. The array `kernels`, of shape (component_count, bin_count), caches the bin probabilities
of each component.
"""
