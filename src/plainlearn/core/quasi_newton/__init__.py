"""Variations on ``core/newton.py``: for large problems, for a softmax, and for an L1 penalty.

search.py         the main loop, and how much curvature is worth measuring
curvature.py      the Hessian, and cheaper stand-ins for it
steps.py          L-BFGS, which makes up for what the stand-ins miss
l1_steps.py       steps that hold weights at exactly zero
column_steps.py   the same, for more columns than a Hessian could hold
working_set.py    the same, for a softmax
"""
