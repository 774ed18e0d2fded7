"""Time and memory of a run on 10,000 and on 100,000 image files, with a tiny backbone: python benchmarks/files.py"""

import tempfile
from contextlib import chdir
from pathlib import Path

from everything import BRIEF, flags, measure, write_shapes

TINY = {"backbone": "test_resnet", "weights": "random", "image_size": 32}

if __name__ == "__main__":
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            write_shapes(Path("files"), count=count // 4, ending="jpg")
            seconds, peak = measure(
                "-m", "lab", "train", "--source", "files", "--target", "files", *flags(BRIEF | TINY)
            )
            print(f"{count:,} files: {seconds:.0f} s, {peak:.0f} MB", flush=True)
