"""Derivatives. Only forward rules are written; reverse mode transposes what they emit."""
