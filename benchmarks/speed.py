"""Every stage beside its peer, on equal threads, with a check that their outputs agree.

    python benchmarks/speed.py UCF [fisher gmm ...] [--clips 160] [--cache-dir DIR]

UCF is UCF-101 as published, or a part of it. The peers need `pip install '.[peers]'` and VLFeat's shared library.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import backbones
import classifying
import encoding
import extraction
from material import Material
from threadpoolctl import threadpool_info
from timing import HEADING

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        *(extraction.idt, extraction.idt_reference, extraction.other_sizes, extraction.full_hd),
        *(extraction.dafs, extraction.predict),
        *(encoding.fisher, encoding.fisher_from_cache, encoding.gmm, encoding.codebook, encoding.vlad, encoding.hfv),
        *(classifying.svm, classifying.reduction, backbones.backbones),
    )
}


def _run_peers_at_their_best() -> None:
    """Start again with the kernel that NumPy's OpenBLAS picks by itself. faiss has an older one, which picks worse."""
    free = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    ask = "import numpy, threadpoolctl; print(threadpoolctl.threadpool_info()[0].get('architecture', ''), end='')"
    if kernel := subprocess.check_output([sys.executable, "-c", ask], env=free, text=True):
        free["OPENBLAS_CORETYPE"] = kernel
    if any(free.get(name) != os.environ.get(name) for name in {*free, *os.environ} if name.startswith("OPENBLAS_")):
        os.execve(sys.executable, [sys.executable, *sys.argv], free)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path, metavar="UCF")
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(BENCHMARKS)}")
    parser.add_argument("--clips", type=int, default=160, help="how many give descriptors and vectors")
    parser.add_argument("--cache-dir", type=Path, default=Path("cache/benchmarks"), help="its vectors are removed")
    options = parser.parse_args()
    if unknown := set(options.names) - BENCHMARKS.keys():
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    _run_peers_at_their_best()
    for pool in (pool for pool in threadpool_info() if pool["user_api"] == "blas"):
        print(f"{Path(pool['filepath']).parent.name}: {pool.get('architecture')} kernel, {pool['num_threads']} threads")
    print(HEADING)
    material, agreed = Material(options.root, options.cache_dir, options.clips), True
    for name in options.names or BENCHMARKS:
        for row in BENCHMARKS[name](material):
            print(row, flush=True)
            agreed &= row.agrees
    sys.exit(not agreed)


if __name__ == "__main__":
    main()
