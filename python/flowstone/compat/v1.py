"""`compat.v1` is flowstone itself."""

from flowstone._aliases import add_alias

add_alias(__name__)
