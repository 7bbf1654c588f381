"""The code of another revision, from this repository's history, to compare with or to upgrade from."""

from tests.services.cache import MissingPrerequisite, installed, require, run
from tests.services.processes import CHECKOUT

LAST_RELEASE = "9b56210"


def checkout_of(revision):
    """The revision's files, its own `tests` included. They are unpacked once, into the cache folder."""
    git = require("git", "Git")
    try:
        commit = run(git, "rev-parse", "--verify", f"{revision}^{{commit}}", cwd=CHECKOUT).strip()
    except RuntimeError as error:
        advice = "correct its name, or run `git fetch --unshallow`"
        raise MissingPrerequisite(f"the history of this checkout lacks the revision {revision}: {advice}") from error

    def unpack(folder):
        archive = folder.with_suffix(".tar")
        run(git, "archive", f"--output={archive}", commit, cwd=CHECKOUT)
        run("tar", "-xf", archive, cwd=folder)

    return installed(f"revision-{commit[:12]}", unpack)
