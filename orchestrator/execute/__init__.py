"""Runs the trials of a plan."""
