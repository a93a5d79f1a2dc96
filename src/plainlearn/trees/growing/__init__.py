"""How one tree is grown. The algorithm is in ``splits``, and its formulas are in ``impurity``.

In the order of a fit:

    examples     the data, as all the trees of an ensemble share it
    ranks        each column is sorted once, and its values become ranks
    growth       shares a tree's nodes among the threads
    splits       the greedy loop over nodes and features
    orderings    numbers, gaps and categories all become an order of the rows
    cuts         the best cut in that order
    impurity     what "best" means
    pruning      takes back the splits that gain too little
    finishing    writes the nodes out

``records``, ``references`` and ``sorting`` are their tools. Only some fits need these:

    sparse_ranks, zeros    X that is sparse, or dense but mostly zero
    full_search, medians   monotonic constraints, and the absolute error
"""
