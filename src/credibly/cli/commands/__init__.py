"""One module per subcommand. The docstring of each `run_*` function is its --help text."""
