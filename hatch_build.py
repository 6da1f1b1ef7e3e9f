"""The build hook that compiles Turbine's fixed routines into the wheel."""

import subprocess
import sys
import tempfile

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PrebuildHook(BuildHookInterface):
    def initialize(self, version, build_data):
        self._folder = tempfile.TemporaryDirectory()
        command = [sys.executable, "-m", "turbine.prebuild"]
        if version != "editable":  # which builds in the source tree, for this machine alone
            command += ["--for-wheel", self._folder.name]
            build_data["force_include"][self._folder.name] = "turbine/native/prebuilt"
        if subprocess.run(command, cwd=self.root, check=False).returncode:
            self.app.display_warning("Turbine's routines will be compiled when they are first used")

    def finalize(self, version, build_data, artifact_path):
        self._folder.cleanup()
