"""Arrays that know their domain. `treadle.fields` is the public face."""
