"""For the workers that multiprocessing spawns: they inherit `sys.path`, but no import hooks."""

from flowstone._aliases import add_alias

add_alias("tensorflow")
