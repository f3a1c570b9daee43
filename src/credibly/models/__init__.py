"""The public fits. Each checks its input, reduces it, calls an engine and wraps the result."""
