"""A labelled source and a target, checked against each other."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lab.config import Preprocessing
from lab.data.domain import UNKNOWN, Domain, Split, as_objects, sorted_names
from lab.errors import DataError

UNLEARNED = 1e30  # the scale of a number that is constant in the source: whatever it is later, the network sees 0
SCALE_LIMIT = 30  # a larger ratio between the domains' typical magnitudes is taken for a change of units


@dataclass(frozen=True)
class Problem:
    """Both domains' labels index the source's classes. In a universal problem, label K is any other class."""

    source: Domain
    target: Domain
    private: tuple[str, ...] = ()  # the target's classes that the source lacks
    table: Preprocessing = Preprocessing()  # how tables became vectors; it has no columns for other data

    @classmethod
    def of(cls, sources: Sequence[Domain], target: Domain, universal: bool = False) -> "Problem":
        """Combine ``sources`` into one, and check that ``target`` goes with them."""
        for domain in (*sources, target):
            if len(domain.train) < 2 or len(domain.test) < 1:
                raise DataError(f"{domain.name} has too few samples: it needs two to train on and one to test.")
            if _contents(domain) != _contents(target):
                raise DataError(
                    f"{domain.name} holds {_contents(domain)}, but {target.name} holds {_contents(target)}."
                )
        for source in sources:
            if source.train.y is None:
                why = " ".join(source.notes)
                raise DataError(f"The source {source.name} has no labels. Give it class folders or labels. {why}")
        sources = [replace(source, test=source.train) if source.test.y is None else source for source in sources]
        spelling = {name_key(name): name for source in reversed(sources) for name in reversed(source.classes)}
        classes = sorted_names(spelling.values())
        if len(classes) < 2:
            raise DataError(f"The source has only the class '{classes[0]}'. A classifier needs at least two.")
        if universal and UNKNOWN in spelling:
            raise DataError(f"A universal run answers '{UNKNOWN}', so no source class can have that name. Rename it.")

        private = tuple(name for name in target.classes if name_key(name) not in spelling)
        if target.folders and private and len(private) == len(target.classes):
            note = "No folder or label of the target is named after a source class, so it is read as unlabelled."
            target, private = replace(target.unlabelled(), notes=(*target.notes, note)), ()
        if private and not universal:
            raise DataError(
                f"The target {target.name} has classes that the source lacks: {', '.join(private[:8])}. Classes "
                f"match by name, and the source's begin {', '.join(classes[:8])}. Rename them, or use `universal`."
            )
        source = _combined([_relabelled(source, classes) for source in sources])
        source = source.with_merged({name for one in sources for name in one.classes} - {*classes})
        return cls(source, _relabelled(target, classes), private)

    @property
    def notes(self) -> list[str]:
        """What the readers left out or assumed."""
        return list(dict.fromkeys([*self.source.notes, *self.target.notes]))

    @property
    def commonness(self) -> float | None:
        """ξ: the shared classes over all classes of either domain. None without target labels."""
        if self.target.test.y is None:
            return None
        shared = np.sum(np.unique(self.target.test.y) < len(self.source.classes))
        return float(shared / (len(self.source.classes) + len(self.private)))


def check_units(usual: np.ndarray, x: np.ndarray) -> None:
    """Refuse (N, D) numbers whose sizes differ from the ``usual`` root mean squares as 0–255 does from 0–1.

    Gaps may be NaN. A handful of rows shows nothing, and passes.
    """
    sizes = np.sqrt(np.mean(np.nan_to_num(x[:5000].astype(np.float64)) ** 2, axis=0))
    both = (usual > 0) & (usual < UNLEARNED) & (sizes > 0)
    if len(x) >= 10 and both.any():
        ratio = float(np.median(sizes[both] / usual[both]))
        if not 1 / SCALE_LIMIT < ratio < SCALE_LIMIT:
            raise DataError(
                f"These numbers are about {max(ratio, 1 / ratio):.0f} times {'larger' if ratio > 1 else 'smaller'} "
                "than the source's, as if in different units (such as 0–255 and 0–1). Bring both to the same scale."
            )


def name_key(name: str) -> str:
    """Letter case, padding, leading zeros and macOS's decomposed accents do not make another class."""
    name = unicodedata.normalize("NFKC", name).strip().casefold()
    return str(int(name)) if name.isdecimal() else name


def _relabelled(domain: Domain, classes: tuple[str, ...]) -> Domain:
    position = {name_key(name): index for index, name in enumerate(classes)}
    table = np.array([position.get(name_key(name), len(classes)) for name in domain.classes], dtype=np.int64)
    spelling = {name_key(name): name for name in classes}
    partial = {place: spelling.get(name_key(name), name) for place, name in domain.partial_labels.items()}
    partial = {place: name for place, name in partial.items() if name in classes or not domain.folders}
    domain = domain.mapped(lambda split: replace(split, y=None if split.y is None else table[split.y]))
    return replace(domain, classes=classes, partial_labels=partial)


def _contents(domain: Domain) -> str:
    return "images" if domain.has_images else f"vectors of {domain.train.x.shape[1]} numbers"


def _combined(domains: list[Domain]) -> Domain:
    def joined(splits: list[Split]) -> Split:
        alike = len({split.x.shape[1:] for split in splits}) == 1
        x = np.concatenate([split.x if alike else as_objects(split.x) for split in splits])
        y = np.concatenate([split.y for split in splits if split.y is not None])
        return Split(x, y, domains=np.repeat(np.arange(len(splits)), list(map(len, splits))))

    if len(domains) == 1:
        return domains[0]
    train = joined([domain.train for domain in domains])
    transductive = all(domain.test is domain.train for domain in domains)
    return replace(
        domains[0],
        name=" + ".join(domain.name for domain in domains),
        train=train,
        test=train if transductive else joined([domain.test for domain in domains]),
        label_type=domains[0].label_type if len({domain.label_type for domain in domains}) == 1 else "text",
        grey=all(domain.grey for domain in domains),
        notes=tuple(note for domain in domains for note in domain.notes),
    )
