"""For the workers that multiprocessing spawns: they inherit `sys.path`, but no import hooks."""

from flowstone import _removed
from flowstone._aliases import add_alias

add_alias("tensorflow")
_removed.install()
