"""Names and labels as people type them: padded, in another case, or with other punctuation."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches

import polars as pl

from plainlearn.tables.layout import TableError, quoted

# Arabic and Persian keyboards give different code points for the same two letters.
_SAME_LETTERS = str.maketrans("يك", "یک")
_GENOTYPE = re.compile(r"(?:([a-z])/?\1 ?)+")


def fold(label: str) -> str:
    """One form for all the ways of typing a label.

    >>> fold("  New  YORK ") == fold("new york")
    True
    """
    return trimmed(label).casefold()


def case_matters(labels: Iterable[str]) -> bool:
    """Whether case is what tells these labels apart, as in genotypes or an alphabet.

    >>> case_matters(["No", "NO", "no"]), case_matters(["Aa", "AA", "aa"])
    (False, True)
    """
    counts = Counter(map(str.casefold, set(map(trimmed, labels))))
    clashes = [label for label, count in counts.items() if count > 1]
    is_alphabet = len(clashes) >= 10 and all(len(label) == 1 for label in counts)
    return is_alphabet or (bool(clashes) and all(map(_GENOTYPE.fullmatch, clashes)))


def trimmed(label: str) -> str:
    """As ``fold``, but keeping the case."""
    if not label.isascii():
        label = unicodedata.normalize("NFKC", label).translate(_SAME_LETTERS)
    return " ".join(label.split())


def loose(name: str) -> str:
    """One form for all the ways of typing a column's name.

    >>> loose("Body Mass (g)") == loose("body_mass_g")
    True
    """
    return re.sub(r"[\s_.()\[\]\u200c-]", "", fold(name)) or name


def words_of(name: str) -> str:
    """The words in a column's name.

    >>> words_of("orderDate_2")
    'order date 2'
    """
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).casefold().strip()


def match_names(wanted: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """For each wanted name, the one of ``names`` that means it. Closer matches are made first."""
    matches: dict[str, str] = {}
    forms: tuple[Callable[[str], str], ...] = (str, fold, loose)
    for form in forms:
        open_names = [name for name in wanted if name not in matches]
        if not open_names:
            break
        taken = set(matches.values())
        free = [name for name in names if name not in taken]
        offers, claims = Counter(map(form, free)), Counter(map(form, open_names))
        by_form = {form(name): name for name in free}
        for name in open_names:
            if offers[form(name)] == claims[form(name)] == 1:
                matches[name] = by_form[form(name)]
    return matches


def find_column(names: Sequence[str], wanted: str | int) -> str:
    """The column that a user means by a name, a position from 1, or "last".

    >>> names = ["Species", "Body Mass (g)", "Sex"]
    >>> find_column(names, "body_mass_g"), find_column(names, 1), find_column(names, "last")
    ('Body Mass (g)', 'Species', 'Sex')
    """
    names = list(names)
    if isinstance(wanted, str) and (match := match_names([wanted], names)):
        return match[wanted]
    word = fold(str(wanted))
    if word == "last" and names:
        return names[-1]
    if word.isdecimal() and 1 <= int(word) <= len(names):
        return names[int(word) - 1]
    near = get_close_matches(loose(word), {loose(name) for name in names})
    if close := [name for name in names if loose(name) in near]:
        hint = f"Did you mean {' or '.join(map(quoted, close))}?"
    else:
        hint = f"The columns are {listed(names, 20)}; a position from 1, or 'last', also works."
    raise TableError(f"There is no column {quoted(wanted)}. {hint}")


def listed(names: Sequence[object], most: int = 5) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more


def literal(name: str) -> str:
    """A name that polars takes as it is, and not as a pattern for other names."""
    return f"({name})" if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def distinct_names(names: Iterable[str | None]) -> list[str]:
    """A name for every column, no two the same.

    >>> distinct_names([" a", None, "a"])
    ['a', 'column_2', 'a_2']
    """
    given = [
        literal(" ".join(unicodedata.normalize("NFC", name or "").split())) or f"column_{position}"
        for position, name in enumerate(names, 1)
    ]
    taken, copies, result = set(given), Counter[str](), []
    for name in given:
        copies[name] += 1
        new_name = name
        while copies[name] > 1 and (new_name := f"{name}_{copies[name]}") in taken:
            copies[name] += 1
        taken.add(new_name)
        result.append(new_name)
    return result


def merge_spellings(counts: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Add up the counts of labels that fold alike, under the commonest spelling; commonest first.

    >>> merge_spellings([("male", 1), ("FEMALE", 3), ("MALE ", 4)])
    {'MALE': 5, 'FEMALE': 3}
    """
    ranked = sorted(counts, key=_commonest_first)
    form = trimmed if case_matters(label for label, _ in ranked) else fold
    spelling: dict[str, str] = {}
    totals = Counter[str]()
    for label, count in ranked:
        totals[spelling.setdefault(form(label), label.strip())] += count
    return dict(sorted(totals.items(), key=_commonest_first))


def _commonest_first(entry: tuple[str, int]) -> tuple[int, str]:
    return -entry[1], entry[0]


def label_counts(labels: pl.Series) -> pl.DataFrame:
    """Each distinct ``label`` that is not missing, and its ``count``."""
    return labels.rename("label").drop_nulls().value_counts()


def tidy_labels(labels: pl.Series, known: Iterable[object] = ()) -> pl.Series:
    """Labels with one spelling each: the one in ``known``, or else the commonest.

    >>> tidy_labels(pl.Series(["yes", " YES", "yes", "No"]), known=["no"]).to_list()
    ['yes', 'yes', 'yes', 'no']
    """
    if labels.dtype != pl.String:
        return labels
    counts = label_counts(labels).rows()
    classes = [str(label) for label in known]
    commonest = merge_spellings(counts)
    form = trimmed if case_matters(classes or commonest) else fold
    spelling = {form(label): label for label in [*reversed(commonest), *classes]} | {"": None}
    exact = set(classes)
    tidy = {
        label: label if label in exact else spelling.get(form(label), label) for label, _ in counts
    }
    changes = {label: new for label, new in tidy.items() if new != label}
    return labels.replace(changes) if changes else labels
