"""The stored format is declared, so that no refactoring changes it unnoticed."""

from tests.services.processes import CHECKOUT
from tests.stored.listing import stored_format


def test_the_types_match_the_declared_format():
    advice = "A new field with a default needs only `make schema`. Any other change needs a version and a migration."
    assert stored_format() == (CHECKOUT / "pipeline/stored/format.txt").read_text(), advice
