"""A differential fuzzer: random TensorFlow programs, with and without Spotweld.

    python -m tests.fuzz --seed 1 --count 2000

A seed becomes a program (generate, with builder and the makers). The oracle runs its traced graph
node by node on TensorFlow's eager kernels, and keeps for each element the bounds within which a
right answer lies (kernels, bounds, rules, precision). Spotweld must stay within them in every
setting (settings, check), and a program on which it does not is cut down (shrink) and printed as a
script (program, prelude).

A new op needs a maker, and a rule unless all its results are exact.
"""
