"""What an agent may read: the contexts, the folders and the page that a person named at the start."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from msgspec import structs

from connectors.errors import ServiceError, UsageError
from connectors.sources.kubernetes.kubeconfig import find_targets
from pipeline.model.text import listing
from schedwatch.inputs import SavedInput
from schedwatch.settings import Settings
from schedwatch.web.access import token_of

_PAGE_SECONDS = 30


class AgentReach:
    def __init__(self, settings: Settings, folders: list[Path], page: str | None) -> None:
        if not (settings.contexts or folders or page):
            raise UsageError("name what may be read: --context, --folder or --page")
        if page and urlsplit(page).scheme not in ("http", "https"):
            raise UsageError("--page takes the URL of the fleet page, as in http://127.0.0.1:8080")
        if settings.contexts:
            find_targets(settings.kubeconfig, settings.contexts)
        self._settings, self.folders, self.page = settings, [each.resolve() for each in folders], page
        self.contexts = list(settings.contexts)

    def source(self, context: str | None, paths: list[str] | None) -> tuple[SavedInput | None, Settings]:
        """Saved input, or else the settings that name one cluster."""
        settings = self._settings
        if paths and context:
            raise UsageError("give paths or a context, not both")
        if paths:
            return SavedInput([str(self._inside(each)) for each in paths], settings, "default"), settings
        chosen = context or (self.contexts[0] if len(self.contexts) == 1 else None)
        if chosen is None or chosen not in self.contexts:
            raise UsageError(
                f"give paths, or a context of those that may be read: {listing(self.contexts, 20) or 'none'}"
            )
        return None, structs.replace(settings, contexts=[chosen])

    def _inside(self, words: str) -> Path:
        """A link can lead out of a folder, so every file is judged by where it really is."""
        for folder in self.folders:
            path = (folder / words).resolve()
            if self._has(path) and path.exists():
                if not all(self._has(each.resolve()) for each in path.rglob("*")):
                    raise UsageError(f"{words} has a link that leads out of the folders that may be read")
                return path
        raise UsageError(
            f"{words} is in none of the folders that may be read: {listing(map(str, self.folders), 20) or 'none'}"
        )

    def _has(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.folders))

    async def ask_page(self, path: str, **query: str | int | None) -> Any:
        token = token_of(self._settings.web)
        headers = {"Authorization": f"Bearer {token.decode()}"} if token else {}
        url, given = f"{(self.page or '').rstrip('/')}/api/v1/{path}", {k: v for k, v in query.items() if v is not None}
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_PAGE_SECONDS), headers=headers) as session,
                session.get(url, params=given, allow_redirects=False) as response,
            ):
                if response.status != 200:
                    raise ServiceError(f"the fleet page answered {response.status} {response.reason}")
                return await response.json()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ServiceError(f"cannot read the fleet page: {type(error).__name__}") from error
