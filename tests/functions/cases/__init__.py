"""What each function returns, as data. `test_cases.py` replays every module's `CASES`."""

import importlib
import pkgutil

_FAMILIES = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
CASES = [case for family in _FAMILIES for case in importlib.import_module(family).CASES]
