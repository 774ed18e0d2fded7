"""The named domains: where each lies under the data root, how it is read, and how to get it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from lab.data import downloads, layouts, printed
from lab.data.domain import Domain, Kind
from lab.data.readers import is_table, read_domain, saved
from lab.data.toys import Toy
from lab.errors import DataError, LabError, unknown
from lab.store.paths import data_root, data_roots

OFFICE31 = ("amazon", "dslr", "webcam")
DOMAINNET = ("clipart", "painting", "real", "sketch")


@dataclass(frozen=True)
class Generated:
    """A domain that needs no files."""

    kind: Kind
    make: Callable[[int], Domain]


@dataclass(frozen=True)
class Stored:
    """A domain on disk, in any one of ``layouts``: paths below a data root that must all exist."""

    kind: Kind
    layouts: tuple[tuple[str, ...], ...]
    read: Callable[[str, list[Path]], Domain]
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
    "moons": Generated("points", partial(Toy().domain, "source")),
    "moons-rotated": Generated("points", partial(Toy().domain, "target")),
    "printed": Generated("small-images", lambda seed: printed.printed()),
    "handwritten": Generated("small-images", lambda seed: printed.handwritten()),
    "mnist": Stored(
        "small-images",
        (_MNIST,),
        lambda name, files: downloads.read_digits(name, files[0].parents[2], files),
        "https://ossci-datasets.s3.amazonaws.com/mnist/ (the four .gz files, unpacked)",
        partial(downloads.fetch_digits, "mnist"),
    ),
    "usps": Stored(
        "small-images",
        (("usps/usps.bz2", "usps/usps.t.bz2"),),
        lambda name, files: downloads.read_digits(name, files[0].parents[1], files),
        "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass/",
        partial(downloads.fetch_digits, "usps"),
    ),
    "svhn": Stored(
        "small-images",
        (("svhn/train_32x32.mat", "svhn/test_32x32.mat"), ("train_32x32.mat", "test_32x32.mat")),
        layouts.matlab_digits,
        "http://ufldl.stanford.edu/housenumbers/",
        partial(downloads.fetch_digits, "svhn"),
    ),
    "mnist-m": Stored(
        "small-images",
        (("mnist_m/mnist_m_train_labels.txt", "mnist_m/mnist_m_test_labels.txt"),),
        layouts.mnist_m,
        "the DANN authors (Ganin and Lempitsky), with its folders mnist_m_train and mnist_m_test",
    ),
    "syndigits": Stored(
        "small-images",
        (("syndigits/synth_train_32x32.mat", "syndigits/synth_test_32x32.mat"),),
        layouts.matlab_digits,
        "the DANN authors (Ganin and Lempitsky)",
    ),
    "synsigns": Stored(
        "small-images",
        (("synsigns/train_labelling.txt", "synsigns/train"),),
        layouts.synsigns,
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
        layouts.gtsrb,
        "https://benchmark.ini.rub.de/",
        downloads.fetch_gtsrb,
    ),
    **{
        f"office31-{name}": Stored(
            "photos",
            ((f"office31/{name}/images",), (f"office31/{name}",)),
            layouts.office31,
            "the Office-31 authors (Saenko, Kulis, Fritz and Darrell)",
        )
        for name in OFFICE31
    },
    **{
        f"visda17-{name}": Stored(
            "photos",
            ((f"visda17/{name}/image_list.txt",),),
            layouts.visda17,
            "https://github.com/VisionLearningGroup/taskcv-2017-public, with its class folders",
        )
        for name in ("train", "validation")
    },
    **{
        f"minidomainnet-{name}": Stored(
            "photos",
            ((*(f"domainnet/splits_mini/{name}_{split}.txt" for split in ("train", "test")), f"domainnet/{name}"),),
            layouts.minidomainnet,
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


def locate(domain: Any, role: str = "data") -> str:
    """A domain's name as it is, or an absolute path. Data in memory is first saved under the name ``role``."""
    if not isinstance(domain, str | Path):
        return str(saved(domain, role))
    if domain in DOMAINS:
        return str(domain)
    path = Path(domain).expanduser()
    if str(domain) and path.exists():
        return str(path.resolve())
    if path.suffix or len(path.parts) > 1:
        raise DataError(f"{path} does not exist. Check the path.")
    raise unknown("domain or folder", str(domain), DOMAINS)


def kind_of(domain: str) -> Kind:
    """The kind of data in a located domain, which decides its recipe."""
    if domain in DOMAINS:
        return DOMAINS[domain].kind
    return "table" if is_table(Path(domain)) else load_domain(domain).kind


def load_domain(domain: str, seed: int = 0) -> Domain:
    """Read a domain by name or path, downloading it if need be. ``seed`` draws the toy sets."""
    entry = DOMAINS.get(domain)
    if entry is None:
        return read_domain(Path(locate(domain)))
    if isinstance(entry, Generated):
        return entry.make(seed)
    files = entry.find()
    if files is None and entry.fetch is None:
        raise DataError(f"{domain} was not found. {entry.remedy()}")
    action = "read" if files else "downloaded"
    try:
        if files is None and entry.fetch:
            root = downloads.download(entry.fetch, entry.layouts[0])
            files = [root / part for part in entry.layouts[0]]
        return entry.read(domain, files or [])
    except LabError:
        raise
    except Exception as error:  # each library has its own errors for a broken transfer or file
        cause = " ".join(str(error).split())[:160]
        raise DataError(f"{domain} could not be {action} ({cause}). {entry.remedy()}") from error
