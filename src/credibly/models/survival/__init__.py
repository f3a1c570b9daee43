"""The Cox proportional hazards model."""

from credibly.models.survival.fit import cox

__all__ = ["cox"]
