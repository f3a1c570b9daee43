"""The manual. `make docs` builds it, and runs every example."""

import credibly

project, release = "credibly", credibly.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False

myst_heading_anchors = 3
nb_execution_mode, nb_execution_timeout, nb_execution_raise_on_error = "force", 300, True
nb_execution_show_tb = True
nb_output_stderr = "error"

default_role = "code"
napoleon_use_ivar = True
autodoc_typehints = "none"
# reference.rst lists each class's members, so that extension hooks stay out of the reference.
autodoc_default_options = {"undoc-members": True}


def escape_vertical_bars(app, what, name, obj, options, lines):
    """Escape `|` in `lines`, so that |x| is an absolute value and not a substitution."""
    lines[:] = [line.replace("|", r"\|") for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", escape_vertical_bars)
