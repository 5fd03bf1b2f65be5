"""Devices, their streams, and the recorder that takes their work in place of running it."""
