"""TensorFlow 1.x's graph API on a new engine: `import flowstone as tf`."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

# Programs test these to choose their spelling, so they name the API and not this package.
__version__ = VERSION = "1.14.0"

# What nearly every program uses comes first.
__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        # Graphs and sessions.
        # Arithmetic.
        # Arrays.
        # Variables.
        # Random numbers.
        # Files and messages.
        "flowstone._messages",
    ],
    submodules=[],
)
