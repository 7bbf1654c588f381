"""The dependencies, which are listed in pyproject.toml. A marker cannot tell musl from glibc, so this file does."""

import platform
import sys
import tomllib
from pathlib import Path

from setuptools import setup

dependencies = tomllib.loads(Path("pyproject.toml").read_text())["dependency-groups"]["runtime"]
if sys.platform == "linux" and platform.libc_ver()[0] != "glibc":
    dependencies = [each for each in dependencies if not each.startswith("cel-expr-python")]
setup(install_requires=dependencies)
