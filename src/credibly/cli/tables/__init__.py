"""Table input and output. These modules import pandas, so the commands import them lazily."""
