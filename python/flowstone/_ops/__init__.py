"""The ops of the `tf` namespace, a family in each module."""
