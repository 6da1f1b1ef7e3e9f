"""Fuzz for as long as asked, and print each difference once it has been shrunk."""

import argparse
import faulthandler
import itertools
import os
import random
import sys
import tempfile

from tests.fuzz import search
from tests.fuzz.aggregates import Aggregates
from tests.fuzz.days import Days
from tests.fuzz.expressions import Decimals, Expressions, Texts
from tests.fuzz.queries import Queries
from tests.fuzz.windows import Windows

USUAL = {
    Expressions: 5_000,
    Texts: 20_000,
    Decimals: 2_000,
    Aggregates: 1_000,
    Windows: 2_000,
    Days: 1_000,
    Queries: 1_000,
}

parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
for kind in USUAL:
    parser.add_argument(f"--{kind.name}", type=int, default=0, metavar="COUNT")
parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first one")
options = vars(parser.parse_args())
counts = {kind: options[kind.name] for kind in USUAL if options[kind.name]} or USUAL

faulthandler.enable()
differences = 0
with tempfile.TemporaryDirectory() as cache:  # these kernels would crowd out the user's own
    os.environ.setdefault("TURBINE_CACHE_DIR", cache)
    for kind, count in counts.items():
        done, seeds = 0, itertools.count(options["seed"])
        while done < count:
            seed = next(seeds)
            # So that a crash shows its seed.
            print(f"{done:,} {kind.name}, seed {seed}", end="\r", file=sys.stderr)
            try:
                done += len(search.run(kind, seed))
            except AssertionError as difference:
                print(f"\n{difference}", flush=True)
                done, differences = done + 1, differences + 1
        print(f"{done:,} {kind.name} from seeds {options['seed']} to {seed}", flush=True)
print(f"{differences} differences")
sys.exit(bool(differences))
