"""The settings of the fleet page. docs/web.md describes each."""

from typing import Annotated

from msgspec import Meta, Struct


class WebSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    page: bool = True
    token: str | None = None
    token_file: str | None = None
    behind_proxy: bool = False
    history: Annotated[int, Meta(ge=0)] = 5000
