"""The numerical representations that posteriors delegate to."""
