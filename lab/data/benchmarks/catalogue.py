"""The named domains: where each lies under the data root, how it is read, and how to get it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lab.store.paths import data_root, data_roots

if TYPE_CHECKING:
    from lab.data.domain import Domain, Kind

OFFICE31 = ("amazon", "dslr", "webcam")
DOMAINNET = ("clipart", "painting", "real", "sketch")
PACS = {"art": "art_painting", "cartoon": "cartoon", "photo": "photo", "sketch": "sketch"}  # name: official folder
OFFICE_HOME = {"art": "Art", "clipart": "Clipart", "product": "Product", "real": "Real World"}


def _lazy(name: str) -> Callable[..., Any]:
    """A function of a sibling module that is imported when it is called, so that listing the tasks is instant."""
    module, function = name.split(".")
    return lambda *arguments: getattr(
        import_module(f"lab.data.{module}" if module == "toys" else f"lab.data.benchmarks.{module}"), function
    )(*arguments)


@dataclass(frozen=True)
class Generated:
    """A domain that needs no files."""

    kind: "Kind"
    make: Callable[[int], "Domain"]


@dataclass(frozen=True)
class Origin:
    """Where a data set comes from: a few ``words``, and the addresses of its pages."""

    words: str
    links: tuple[str, ...] = ()


@dataclass(frozen=True)
class Instructions:
    """How to get the absent ``domains`` of one data set: each path of ``layout`` belongs under ``root``."""

    domains: tuple[str, ...]
    origin: Origin
    layout: tuple[str, ...]
    root: Path
    downloads: bool  # the lab fetches it on first use

    def __str__(self) -> str:
        links = f" ( {' and '.join(self.origin.links)} )" if self.origin.links else ""  # spaced, to be copied whole
        where = f"{', '.join(self.layout)} under {self.root} (UDA_LAB_DATA)"
        return f"Get it from {self.origin.words}{links}, and put {where}."


def _is_there(root: Path, part: str) -> bool:
    """Whether a part of a layout exists. One that ends in a slash is a folder, which must not be empty."""
    return any(root.glob(part.replace("<class>", "*") + "*")) if part.endswith("/") else (root / part).exists()


@dataclass(frozen=True)
class Stored:
    """A domain on disk, in any one of ``layouts``: paths below a data root that must all exist.

    A path that ends in ``<class>/`` stands for one folder of images a class.
    """

    kind: "Kind"
    layouts: tuple[tuple[str, ...], ...]
    read: Callable[[str, list[Path]], "Domain"]
    origin: Origin
    fetch: Callable[[Path], None] | None = None  # makes the first layout

    def find(self) -> list[Path] | None:
        """The paths of the first layout that is complete."""
        for root, layout in product(data_roots(), self.layouts):
            if all(_is_there(root, part) for part in layout):
                return [root / part.removesuffix("<class>/") for part in layout]
        return None

    def remedy(self) -> str:
        """Which files to put where."""
        return str(Instructions((), self.origin, self.layouts[0], data_root(), bool(self.fetch)))


def _class_folders(*folders: str) -> tuple[tuple[str, ...], ...]:
    return tuple((f"{folder}/<class>/",) for folder in dict.fromkeys(folders))


_DASSL = "https://github.com/KaiyangZhou/Dassl.pytorch/blob/master/DATASETS.md"
_MNIST = tuple(
    f"MNIST/raw/{split}-{part}-ubyte" for split in ("train", "t10k") for part in ("images-idx3", "labels-idx1")
)

DOMAINS: dict[str, Generated | Stored] = {
    "moons": Generated("points", partial(_lazy("toys.two_moons"), "source")),
    "moons-rotated": Generated("points", partial(_lazy("toys.two_moons"), "target")),
    "printed": Generated("small-images", lambda seed: _lazy("printed.printed")()),
    "handwritten": Generated("small-images", lambda seed: _lazy("printed.handwritten")()),
    "mnist": Stored(
        "small-images",
        (_MNIST,),
        lambda name, files: _lazy("downloads.read_digits")(name, files[0].parents[2], files),
        Origin("its mirror, unpacking the four .gz files", ("https://ossci-datasets.s3.amazonaws.com/mnist/",)),
        partial(_lazy("downloads.fetch_digits"), "mnist"),
    ),
    "usps": Stored(
        "small-images",
        (("usps/usps.bz2", "usps/usps.t.bz2"),),
        lambda name, files: _lazy("downloads.read_digits")(name, files[0].parents[1], files),
        Origin("the LIBSVM collection", ("https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass/",)),
        partial(_lazy("downloads.fetch_digits"), "usps"),
    ),
    "svhn": Stored(
        "small-images",
        (("svhn/train_32x32.mat", "svhn/test_32x32.mat"), ("train_32x32.mat", "test_32x32.mat")),
        _lazy("layouts.matlab_digits"),
        Origin("its authors' page", ("http://ufldl.stanford.edu/housenumbers/",)),
        partial(_lazy("downloads.fetch_digits"), "svhn"),
    ),
    "mnist-m": Stored(
        "small-images",
        (tuple(f"mnist_m/mnist_m_{split}{end}" for end in ("_labels.txt", "/") for split in ("train", "test")),),
        _lazy("layouts.mnist_m"),
        Origin("the DANN authors, Ganin and Lempitsky, as MNIST-M"),
    ),
    "syndigits": Stored(
        "small-images",
        (("syndigits/synth_train_32x32.mat", "syndigits/synth_test_32x32.mat"),),
        _lazy("layouts.matlab_digits"),
        Origin("the DANN authors, Ganin and Lempitsky, as Synthetic Digits"),
    ),
    "synsigns": Stored(
        "small-images",
        (("synsigns/train_labelling.txt", "synsigns/train/"),),
        _lazy("layouts.synsigns"),
        Origin("a copy of Moiseev and others' Synthetic Signs, whose original page is gone"),
    ),
    "gtsrb": Stored(
        "small-images",
        (
            ("gtsrb/GTSRB/Training",),
            ("gtsrb/GTSRB/Final_Training/Images",),
            ("GTSRB/Final_Training/Images",),
            ("gtsrb/Final_Training/Images",),
        ),
        _lazy("layouts.gtsrb"),
        Origin("its authors' page", ("https://benchmark.ini.rub.de/",)),
        _lazy("downloads.fetch_gtsrb"),
    ),
    **{
        f"office31-{name}": Stored(
            "photos",
            _class_folders(f"office31/{name}/images", f"office31/{name}"),
            _lazy("layouts.transductive"),
            Origin("its authors' page", ("https://people.eecs.berkeley.edu/~jhoffman/domainadapt/",)),
        )
        for name in OFFICE31
    },
    **{
        f"office-home-{name}": Stored(
            "photos",
            _class_folders(
                f"OfficeHomeDataset_10072016/{folder}",
                f"office_home/{folder}",
                f"office_home/{folder.lower().replace(' ', '_')}",
            ),
            _lazy("layouts.transductive"),
            Origin("its authors' page", ("http://hemanthdv.org/OfficeHome-Dataset/",)),
        )
        for name, folder in OFFICE_HOME.items()
    },
    **{
        f"pacs-{name}": Stored(
            "photos",
            _class_folders(*(f"{parent}/{folder}" for parent in ("PACS/kfold", "PACS", "pacs/kfold", "pacs/images"))),
            _lazy("layouts.pacs"),
            Origin("the link in Dassl's list of data sets", (_DASSL,)),
        )
        for name, folder in PACS.items()
    },
    **{
        f"visda17-{name}": Stored(
            "photos",
            ((f"visda17/{name}/image_list.txt", f"visda17/{name}/<class>/"),),
            _lazy("layouts.visda17"),
            Origin("the challenge's repository", ("https://github.com/VisionLearningGroup/taskcv-2017-public",)),
        )
        for name in ("train", "validation")
    },
    **{
        f"minidomainnet-{name}": Stored(
            "photos",
            (
                (
                    *(f"domainnet/splits_mini/{name}_{split}.txt" for split in ("train", "test")),
                    f"domainnet/{name}/<class>/",
                ),
            ),
            _lazy("layouts.minidomainnet"),
            Origin("DomainNet's page for the images, and Dassl for the lists", ("http://ai.bu.edu/M3SDA/", _DASSL)),
        )
        for name in DOMAINNET
    },
}


def availability(name: str) -> str:
    """``present``, ``download`` (it is fetched on first use) or ``missing``."""
    entry = DOMAINS.get(name)
    if not isinstance(entry, Stored) or entry.find():
        return "present"
    return "download" if entry.fetch else "missing"


def instructions(names: Iterable[str]) -> list[Instructions]:
    """How to get those of the named domains that are absent, once for each data set."""
    sets: dict[Origin, dict[str, Stored]] = {}
    for name in names:
        if isinstance(entry := DOMAINS.get(name), Stored) and not entry.find():
            sets.setdefault(entry.origin, {})[name] = entry
    return [
        Instructions(
            tuple(entries),
            origin,
            tuple(part for entry in entries.values() for part in entry.layouts[0]),
            data_root(),
            all(entry.fetch for entry in entries.values()),
        )
        for origin, entries in sets.items()
    ]


def remedy(name: str) -> str:
    """How to get a domain by hand."""
    entry = DOMAINS[name]
    return entry.remedy() if isinstance(entry, Stored) else ""
