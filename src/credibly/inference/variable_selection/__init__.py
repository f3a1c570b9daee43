"""The posterior over supports (subsets of correlated columns), from sufficient statistics."""
