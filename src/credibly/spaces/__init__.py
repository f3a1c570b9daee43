"""Domains of functions, and bases on them."""

from credibly.spaces.bases.wavelets import Wavelets
from credibly.spaces.box import Box
from credibly.spaces.domain import Domain
from credibly.spaces.graph import Graph
from credibly.spaces.interval import Interval
from credibly.spaces.mesh import Mesh
from credibly.spaces.norms import holder_norm, multiscale_norm, weak_norm
from credibly.spaces.space import Space
from credibly.spaces.sphere import Sphere
from credibly.spaces.torus import Circle, Torus

__all__ = [
    "Box",
    "Circle",
    "Domain",
    "Graph",
    "Interval",
    "Mesh",
    "Space",
    "Sphere",
    "Torus",
    "Wavelets",
    "holder_norm",
    "multiscale_norm",
    "weak_norm",
]
