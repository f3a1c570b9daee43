"""The posterior of a sum of terms under any likelihood, by Laplace-preconditioned HMC."""
