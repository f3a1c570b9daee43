"""The terms of an additive predictor: their design matrices, and their priors."""
