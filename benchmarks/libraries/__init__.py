"""Newton and `warp-nn`, unmodified, on Treadle and on Warp."""
