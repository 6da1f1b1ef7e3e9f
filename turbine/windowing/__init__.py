"""Windows over event time, for the handlers of a `turbine.Turbine` app."""

from turbine.windowing.definitions import (
    InMemorySession,
    InMemorySliding,
    InMemoryTumbling,
    PersistentSession,
    PersistentSliding,
    PersistentTumbling,
    Values,
    Window,
)

__all__ = [
    "InMemorySession",
    "InMemorySliding",
    "InMemoryTumbling",
    "PersistentSession",
    "PersistentSliding",
    "PersistentTumbling",
    "Values",
    "Window",
]
