"""A sparse sum of local features beside a smooth function on [0, 1].

An engine fits the smooth function and the noise, and summarizes its residuals as a
`ResidualSeries`. From that, `search` finds the features and `draws` samples them.
"""
