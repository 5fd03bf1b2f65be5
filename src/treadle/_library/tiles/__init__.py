"""Operations on tiles. Each writes its own loops, for a team of any size.

No result depends on that size, except through `tile`, `untile` and what threads scatter.
"""
