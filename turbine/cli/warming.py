"""`--warm`: filling the cache ahead of time, for a container image that will run on other CPUs."""

import os
import stat
import subprocess
import sys
from collections.abc import Sequence

from turbine.errors import TurbineError
from turbine.native import cache, stores, targets

_RUN_COMMAND = "import sys, turbine.cli; sys.exit(turbine.cli.main())"


def warm_script(script: str, arguments: Sequence[str], levels: Sequence[str]) -> None:
    """Run a script, and keep all that it compiles."""
    if not os.path.isfile(script):
        raise TurbineError(f"there is no script {script}")
    _run([script, *arguments], levels, output=None)


def warm_command(arguments: Sequence[str], levels: Sequence[str]) -> None:
    """Run `turbine-compile` with some arguments, and keep all that it compiles."""
    _run(["-c", _RUN_COMMAND, *arguments], levels, output=subprocess.DEVNULL)


def _run(arguments: Sequence[str], levels: Sequence[str], output: int | None) -> None:
    levels = levels or _usual_levels()
    folder = stores.cache_folder()
    # An image is often built as root, and run as another user.
    folder.chmod(0o755)
    if not (mode := folder.parent.stat().st_mode) & stat.S_IXOTH:
        folder.parent.chmod(mode | stat.S_IXGRP | stat.S_IXOTH)
    environment = os.environ | {cache.WARMING: ",".join(levels)}
    done = subprocess.run([sys.executable, *arguments], env=environment, stdout=output, check=False)
    if done.returncode:
        raise TurbineError(f"the run to warm the cache failed, with status {done.returncode}")
    print(f"warmed {folder} for {' and '.join(levels)}", file=sys.stderr)


def _usual_levels() -> list[str]:
    """Return the levels of nearly all the servers that have this machine's architecture."""
    architecture = targets.host().architecture
    levels = [n for n in targets.USUAL_LEVELS if targets.level(n).architecture == architecture]
    if not levels:
        raise TurbineError(f"there is no CPU level for {architecture}; name one with --cpu")
    return levels
