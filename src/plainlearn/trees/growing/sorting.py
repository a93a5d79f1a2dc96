"""Sorting whole numbers without a branch that depends on them.

A processor guesses the outcome of each branch, and in a comparison sort it guesses wrong half
the time. Counting has nothing to guess.
"""

from plainlearn.core.arrays import Ints
from plainlearn.core.kernels import kernel, step
from plainlearn.trees.growing.records import MAX_RADIX_BITS, unsigned

FEW_ITEMS = 48
LOW_HALF = (1 << 32) - 1  # an item is a 32-bit key followed by a 32-bit index


@kernel(borrows=True, inner=True)
def sort_items(
    items: Ints, n_items: int, low_bit: int, high_bit: int, spare: Ints, counts: Ints
) -> None:
    """Sort distinct items that are below ``2**high_bit``, and already in order of their low bits.

    Among a few items, each one's place is the number of smaller ones. More are dealt into piles
    by one digit after another, lowest first (a radix sort).
    """
    if n_items <= FEW_ITEMS:
        for i in range(n_items):
            place = 0
            for j in range(n_items):
                place += items[j] < items[i]
            spare[place] = items[i]
        for i in range(n_items):
            items[i] = spare[i]
        return

    digit_bits = 6
    while digit_bits < MAX_RADIX_BITS and 1 << digit_bits < n_items:
        digit_bits += 1
    n_digits = (high_bit - low_bit + digit_bits - 1) // digit_bits
    digit_bits = (high_bit - low_bit + n_digits - 1) // n_digits
    mask = (1 << digit_bits) - 1
    for digit in range(n_digits):
        shift = low_bit + digit * digit_bits
        for pile in range(mask + 1):
            counts[pile] = 0
        for i in range(n_items):
            spare[i] = items[i]
            counts[unsigned(items[i] >> shift & mask)] += 1
        place = 0
        for pile in range(mask + 1):
            counts[pile], place = place, place + counts[pile]
        for i in range(n_items):
            pile = unsigned(spare[i] >> shift & mask)
            items[counts[pile]] = spare[i]
            counts[pile] += 1


@step
def bit_length(number: int) -> int:
    """How many bits it takes to write the number; at least one."""
    n_bits = 1
    while number >> n_bits:
        n_bits += 1
    return n_bits
