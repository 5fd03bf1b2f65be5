"""Devices, host arrays and launches."""
