"""The exact posterior of one Gaussian term under normal noise, with hyperparameters on a grid.

The engine sees a domain only through a basis and the Gram matrices of the data in it.
"""
