"""The Dockerfile's image, built by buildah and run by bubblewrap. Neither needs a container engine or a registry."""

import json
import os
import ssl
from pathlib import Path

from tests.services.cache import MissingPrerequisite, installed, require, run
from tests.services.processes import CHECKOUT

# The Dockerfile's own base is this release of Debian with Python 3.11. It has the C++ library too, which RE2 needs.
_DEBIAN = "bookworm"
_PACKAGES = "python3,python3-venv,python3-pip,python-is-python3,ca-certificates,libstdc++6"
_BASE = "FROM scratch\nADD base.tar /\nENV PATH=/usr/local/bin:/usr/sbin:/usr/bin LANG=C.UTF-8\n"


def _make_base(folder):
    mmdebstrap = require("mmdebstrap", "Debian's mmdebstrap")
    run(mmdebstrap, "--variant=essential", f"--include={_PACKAGES}", _DEBIAN, folder / "base.tar")
    (folder / "Dockerfile").write_text(_BASE)


class Image:
    def __init__(self, folder):
        if os.geteuid():
            raise MissingPrerequisite("Building the image, and running it as its own user, needs root")
        self._bwrap = require("bwrap", "Debian's bubblewrap")
        storage = ("--root", folder / "storage", "--runroot", folder / "run", "--storage-driver=vfs")
        buildah = (require("buildah", "Debian's buildah"), *storage)
        build = (*buildah, "build", "--isolation=chroot", "--pull-never")
        run(*build, "--tag=base", installed(f"image-base-{_DEBIAN}", _make_base))
        # pip must trust what this machine trusts, such as a company's proxy.
        authorities = f"--volume={ssl.get_default_verify_paths().cafile}:/etc/ssl/certs/ca-certificates.crt:ro"
        run(*build, "--tag=schedwatch", "--build-arg=PYTHON_IMAGE=localhost/base", authorities, CHECKOUT)
        self._config = json.loads(run(*buildah, "inspect", "--type=image", "schedwatch"))["OCIv1"]["config"]
        container = run(*buildah, "from", "--pull-never", "schedwatch").strip()
        self._root = Path(run(*buildah, "mount", container).strip())

    def command(self, arguments, security, env, mounts):
        """The command that runs a container. `mounts` has each volume's folder, its mount path, and if it is read-only.

        `security` is the pod's security context together with the container's. The network is this machine's.
        """
        user, _, group = self._config["User"].partition(":")
        if "runAsUser" in security:
            user, group = security["runAsUser"], 0
        words = [self._bwrap, "--unshare-pid", "--as-pid-1", "--unshare-ipc", "--clearenv"]
        words += ["--bind", self._root, "/", "--proc", "/proc", "--dev", "/dev", "--chdir", "/"]
        for folder, path, is_read_only in mounts:
            # bubblewrap would make the missing parents so that only root can enter them.
            (self._root / str(path).lstrip("/")).mkdir(parents=True, exist_ok=True)
            words += ["--ro-bind" if is_read_only else "--bind", folder, path]
        if security.get("readOnlyRootFilesystem"):
            words += ["--remount-ro", "/"]
        for name, value in (dict(each.split("=", 1) for each in self._config["Env"]) | env).items():
            words += ["--setenv", name, value]
        # bubblewrap's own --uid only renames root, which could then still read every file.
        words += ["setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups"]
        if security.get("capabilities") == {"drop": ["ALL"]}:
            words += ["--bounding-set=-all", "--inh-caps=-all"]
        return [*words, *self._config["Entrypoint"], *arguments]
