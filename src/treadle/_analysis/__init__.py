"""Facts about IR. Nothing here rewrites it."""
