"""Conversions to and from other libraries, which are imported only on use."""
