"""The named domains: where each lies under the data root, how it is read, and how to get it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lab.store.paths import data_root, data_roots

if TYPE_CHECKING:
    from lab.data.domain import Domain, Kind

OFFICE31 = ("amazon", "dslr", "webcam")
DOMAINNET = ("clipart", "painting", "real", "sketch")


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
class Stored:
    """A domain on disk, in any one of ``layouts``: paths below a data root that must all exist."""

    kind: "Kind"
    layouts: tuple[tuple[str, ...], ...]
    read: Callable[[str, list[Path]], "Domain"]
    origin: str
    fetch: Callable[[Path], None] | None = None  # makes the first layout

    def find(self) -> list[Path] | None:
        """The paths of the first layout that is complete."""
        candidates = ([root / part for part in layout] for root in data_roots() for layout in self.layouts)
        return next((paths for paths in candidates if all(path.exists() for path in paths)), None)

    def remedy(self) -> str:
        """Which files to put where."""
        return f"Get it from {self.origin}, and put {', '.join(self.layouts[0])} under {data_root()} (UDA_LAB_DATA)."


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
        "https://ossci-datasets.s3.amazonaws.com/mnist/ (the four .gz files, unpacked)",
        partial(_lazy("downloads.fetch_digits"), "mnist"),
    ),
    "usps": Stored(
        "small-images",
        (("usps/usps.bz2", "usps/usps.t.bz2"),),
        lambda name, files: _lazy("downloads.read_digits")(name, files[0].parents[1], files),
        "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass/",
        partial(_lazy("downloads.fetch_digits"), "usps"),
    ),
    "svhn": Stored(
        "small-images",
        (("svhn/train_32x32.mat", "svhn/test_32x32.mat"), ("train_32x32.mat", "test_32x32.mat")),
        _lazy("layouts.matlab_digits"),
        "http://ufldl.stanford.edu/housenumbers/",
        partial(_lazy("downloads.fetch_digits"), "svhn"),
    ),
    "mnist-m": Stored(
        "small-images",
        (("mnist_m/mnist_m_train_labels.txt", "mnist_m/mnist_m_test_labels.txt"),),
        _lazy("layouts.mnist_m"),
        "the DANN authors (Ganin and Lempitsky), with its folders mnist_m_train and mnist_m_test",
    ),
    "syndigits": Stored(
        "small-images",
        (("syndigits/synth_train_32x32.mat", "syndigits/synth_test_32x32.mat"),),
        _lazy("layouts.matlab_digits"),
        "the DANN authors (Ganin and Lempitsky)",
    ),
    "synsigns": Stored(
        "small-images",
        (("synsigns/train_labelling.txt", "synsigns/train"),),
        _lazy("layouts.synsigns"),
        "a copy of Moiseev and others' Synthetic Signs (the original page is gone)",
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
        "https://benchmark.ini.rub.de/",
        _lazy("downloads.fetch_gtsrb"),
    ),
    **{
        f"office31-{name}": Stored(
            "photos",
            ((f"office31/{name}/images",), (f"office31/{name}",)),
            _lazy("layouts.office31"),
            "the Office-31 authors (Saenko, Kulis, Fritz and Darrell)",
        )
        for name in OFFICE31
    },
    **{
        f"visda17-{name}": Stored(
            "photos",
            ((f"visda17/{name}/image_list.txt",),),
            _lazy("layouts.visda17"),
            "https://github.com/VisionLearningGroup/taskcv-2017-public, with its class folders",
        )
        for name in ("train", "validation")
    },
    **{
        f"minidomainnet-{name}": Stored(
            "photos",
            ((*(f"domainnet/splits_mini/{name}_{split}.txt" for split in ("train", "test")), f"domainnet/{name}"),),
            _lazy("layouts.minidomainnet"),
            "http://ai.bu.edu/M3SDA/ (images) and https://github.com/KaiyangZhou/Dassl.pytorch (lists)",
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


def remedy(name: str) -> str:
    """How to get a domain by hand."""
    entry = DOMAINS[name]
    return entry.remedy() if isinstance(entry, Stored) else ""
