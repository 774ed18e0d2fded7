"""Which of a table's columns holds its labels, which repeat them, and which name its rows."""

import re
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd

from lab.data.domain import some_of
from lab.data.readers.cells import as_categories, as_numbers, column_key, find, labels_in
from lab.errors import DataError, unknown

LABELS = ("label", "labels", "class", "class_name", "class_label", "target")
_ALSO_FEATURES = ("class", "target")  # as in a ticket's class, or a sales target
_ANSWERS = {*LABELS, "y", "outcome", "result", "diagnosis", "species", "response", "answer", "fault", "churn", "choice"}
_IDS = ("id", "index", "idx", "uid", "uuid", "row", "file", "filename", "file_name", "path", "sample", "name")


def words_of(name: str) -> set[str]:
    """The words in a column's name, however they are joined."""
    return set(re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def named_like_answer(name: str) -> bool:
    """Whether a column's name suggests that it is what is to be predicted."""
    return bool(words_of(name) & _ANSWERS)


def one_hot(frame: pd.DataFrame, path: object) -> np.ndarray | None:
    """The name of the column that marks each row, if two or more hold only 0 and 1. An unmarked row gets none."""
    marks = {name: as_numbers(cells, ".").values for name, cells in frame.items() if name.casefold() != "unlabeled"}
    marks = {name: values for name, values in marks.items() if np.isin(values, (0, 1)).all()}
    if len(marks) < 2:
        return None
    if ((counts := (table := np.column_stack([*marks.values()])).sum(axis=1)) > 1).any():
        raise DataError(
            f"Row {frame.index[counts.argmax()] + 1} of {path} is marked in several of {some_of([*marks])}. Give each "
            "sample one class, or name one column with `label_column`."
        )
    return np.where(counts == 1, np.array([*marks])[table.argmax(axis=1)], "")


def one_hot_columns(frame: pd.DataFrame) -> list[str]:
    """The columns that are named like ``label_cat`` and ``label_dog``, as ``pandas.get_dummies`` names them."""
    names = [name for name in frame.columns if re.match(r"(label|class|target)[_ =].", name, re.IGNORECASE)]
    names = [name for name in names if np.isin(as_numbers(frame[name], ".").values, (0, 1)).all()]
    return names if len(names) > 1 else []


def with_one_label(frame: pd.DataFrame, path: object) -> pd.DataFrame:
    """A table in which one-hot label columns, if it has no other labels, have become the column ``label``."""
    if any(column_key(name) in LABELS for name in frame.columns) or not (names := one_hot_columns(frame)):
        return frame
    labels = [re.sub(r"^[^_ =]+.", "", name) for name in np.asarray(one_hot(frame[names], path))]
    return frame.drop(columns=names).assign(label=labels)


def label_column(source: pd.DataFrame, target: pd.DataFrame, given: str | None, taken: Sequence[str] = ()) -> str:
    """The source's column of labels, if it is given or obvious. Those in ``taken`` have another role."""
    if given:
        if not (found := find(source, given)):
            raise unknown("label column", given, source.columns[:200])
        return found
    names = [name for name in source.columns if name not in taken and not named_like_id(name)]
    if (own := [name for name in names if column_key(name) in LABELS[:2]]) and source[own].isna().all(axis=None):
        raise DataError(f"The source's column '{own[0]}' is empty. Fill it in, or name another with `label_column`.")
    names = [name for name in names if source[name].notna().any()]
    theirs = {column_key(name): name for name in target.columns}
    extra = sorted(theirs.keys() - set(map(column_key, source.columns)))
    absent = [name for name in names if column_key(name) not in theirs]
    classes = [name for name in names if could_be_classes(source[name])]
    withheld = [
        name
        for name in classes
        if (
            not get_close_matches(column_key(name), extra, cutoff=0.7)  # then it is only misspelt
            if name in absent
            else _filled(target[theirs[column_key(name)]]) < _filled(source[name]) / 2
        )
    ]
    # A name settles it, unless the name could as well be a feature's and another column looks like the label.
    named = [name for name in names if column_key(name) in LABELS]
    sure = [name for name in named if column_key(name) not in _ALSO_FEATURES or name in withheld or not withheld]
    for candidates in (sure, [name for name in sure if name in withheld]):
        if len(candidates) == 1:
            return str(candidates[0])
    if not named and (found := _withheld_label(source[names], classes, withheld or absent * (not classes), absent)):
        return found
    lacking = [name for name in names if name in absent or name in withheld]
    cause = f"The target lacks, or leaves empty: {some_of(lacking)}. " if lacking else ""
    choices = some_of(sorted(classes, key=lambda name: (not named_like_answer(name), name not in withheld)) or names)
    raise DataError(f"{cause}Which column holds the labels? Name it with `label_column`. It could be: {choices}.")


def _withheld_label(source: pd.DataFrame, classes: list[str], withheld: list[str], absent: list[str]) -> str | None:
    """The labels among the columns that the target withholds. It may as well lack a feature, and have its labels.

    So no other of the ``classes`` may look more like labels: by its name, by standing empty in the target, by standing
    last, or because the rest of the table says more of it.
    """
    if answers := [name for name in classes if column_key(name) in _ANSWERS]:
        return found[0] if len(found := [name for name in answers if name in withheld]) == 1 else None
    if answers := list(filter(named_like_answer, classes)):  # only in part, as result_unit is
        alone = len(withheld) == 1 and withheld[0] in answers
        return withheld[0] if alone and not _is_outdone(source, withheld[0], classes, absent) else None
    if len(classes) > 1:
        withheld = [name for name in withheld if _depends(source, name)]
    first, last = source.columns[[0, -1]] if len(source.columns) else (None, None)
    if len(withheld) > 1 and last not in absent:  # the column is there, to be filled in
        withheld = [name for name in withheld if name == last]
    if len(withheld) != 1:
        return None
    (name,) = withheld
    usual = name == last or name not in absent or (name == first and pd.api.types.is_numeric_dtype(source[name]))
    rivals = [other for other in classes if other != name and other in (first, last)]
    doubtful = not usual and any(_depends(source, rival) for rival in rivals)
    return None if doubtful or _is_outdone(source, name, classes, absent) else name


def _is_outdone(source: pd.DataFrame, name: str, classes: list[str], absent: list[str]) -> bool:
    """Whether the target lacks the text ``name``, and begins or ends with a column that numbers explain better."""
    is_text = not pd.api.types.is_numeric_dtype(source[name])
    kept = [other for other in source.columns if other not in absent]
    measurements = [other for other in source.select_dtypes("number").columns if other not in classes]

    def strength(column: str) -> float:
        return max((size for _, size in _associations(source, column, measurements)), default=0.0)

    rivals = {*kept[:1], *kept[-1:]} & {*classes} if is_text and name in absent and len(source) >= 60 else ()
    return any(strength(rival) > max(0.3, strength(name)) for rival in rivals)


def _depends(frame: pd.DataFrame, name: str) -> bool:
    """Whether any other column says something of ``name``. Few rows cannot rule it out."""
    others = frame.columns.drop(name)[:100]
    return len(frame) < 60 or any(chance * len(others) < 0.001 for chance, _ in _associations(frame, name, others))


def _associations(frame: pd.DataFrame, name: str, others: Sequence[str]) -> Iterator[tuple[float, float]]:
    """For each of ``others``, the p-value of a chi-squared test against ``name``, and Cramér's V."""
    from scipy.stats import chi2_contingency

    def codes(column: pd.Series) -> np.ndarray:
        if pd.api.types.is_numeric_dtype(column) and column.nunique() > 10:
            column = np.ceil(column.rank(pct=True) * 5)
        return pd.factorize(column)[0]  # type: ignore[no-any-return]

    frame = frame.iloc[:: max(1, len(frame) // 3000)]
    for other in others[:100]:
        test = chi2_contingency(table := pd.crosstab(codes(frame[name]), codes(frame[other])))
        yield test.pvalue, np.sqrt(test.statistic / len(frame) / max(1, min(table.shape) - 1))


def _filled(column: pd.Series) -> float:
    return float(column.notna().mean() if pd.api.types.is_numeric_dtype(column) else np.mean(labels_in(column) != ""))


def could_be_classes(column: pd.Series) -> bool:
    """Whether a column has several values, each in several rows."""
    most = len(column) / 2
    if pd.api.types.is_numeric_dtype(column):
        most = min(most, 10 if (column.dropna().astype(float) % 1).any() else 200)
    return bool(1 < column.nunique() <= max(2, most))


def label_twins(frame: pd.DataFrame, label: str) -> dict[str, bool]:
    """The other columns whose values pair off with the labels, and for each whether it is surely the label again.

    It is if it has the same values, or a name such as ``label_name``. Any other may be an honest, perfect feature.
    """
    known = frame[frame[label].notna()]
    labels, twins = as_categories(known[label]), {}
    classes, answers = labels.nunique(), pd.factorize(labels)[0]
    for name in known.columns[known.head(2 * classes + 100).nunique() <= 2 * classes].drop(label, errors="ignore"):
        codes = pd.factorize(known[name])[0]
        if len(np.unique(codes * (classes + 1) + answers)) > 2 * classes:  # quicker than reading them as text
            continue
        values = as_categories(known[name])
        if 1 < values.nunique() == classes == len(set(zip(values, labels, strict=True))) and len(known) >= 2 * classes:
            words = {"label", "class", "target", column_key(label)}
            twins[name] = values.equals(labels) or bool(words & set(column_key(name).split("_")))
    marks = [name for name in one_hot_columns(known) if column_key(name).startswith(column_key(label))]
    return twins | dict.fromkeys(marks, True)


def named_like_id(name: str) -> bool:
    """Whether a column's name alone shows that it is no feature."""
    key = column_key(name)
    affixed = key.endswith("_id") or key.startswith(("unnamed:", "id_")) or re.search(r"[a-z](Id|ID)$", name)
    return key in _IDS or bool(affixed)


def counts_rows(name: str, column: pd.Series) -> bool:
    """Whether a column's values name rows: as distinct words, or as distinct numbers that look like serials."""
    if len(column) < 20 or not column.is_unique or column.isna().any():
        return False
    if not pd.api.types.is_numeric_dtype(column):
        text = column.astype(str)
        padded = text.str.isdecimal().all() and text.str.match(r"0\d").any()
        return bool(padded or text.str.fullmatch(r"[^\W\d][\w.-]*").all())
    values = column.to_numpy(dtype=np.float64)
    numbered = re.search(r"(id|no|nr|num|number|code|key)\.?$", column_key(name))
    serial = numbered or column.is_monotonic_increasing or np.ptp(values) < 2 * len(values)
    return bool(serial and (values == np.round(values)).all())


def ranked_ids(frame: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """Those of ``names`` that tell the rows apart, best first. A column called ``id`` always counts."""
    useful = [name for name in names if column_key(name) == "id" or frame[name].dropna().is_unique]
    return sorted(useful, key=lambda name: (column_key(name) != "id", column_key(name).startswith("unnamed:")))


def row_names(frame: pd.DataFrame, ids: Sequence[str], features: Sequence[str] = ()) -> str | None:
    """The column that names the rows: the first of ``ids`` that ``frame`` has, or else one that looks like an id."""
    others = [name for name in frame.columns if name in frame.attrs.get("indexes", ()) or named_like_id(name)]
    found = (*(find(frame, name) for name in ids), *ranked_ids(frame, [n for n in others if n not in features]))
    return next((name for name in found if name and frame[name].notna().any()), None)


def as_written(*names: str | None) -> Callable[[str], bool]:
    """Which columns to read as text, so that 007 keeps its zeros: ids, labels, and those in ``names``."""
    keys = {*LABELS, *(column_key(name) for name in names if name)}
    return lambda name: column_key(name) in keys or named_like_id(name)
