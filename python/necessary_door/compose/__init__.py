"""Runs a task's Compose file in one of the door's networks.

The task's own file never reaches `up`. It is resolved, checked against the keys that are known to open no route, and
written anew.
"""
