"""Graphs, tensors and sessions: what every other part of the API builds on."""
