// Keeps the page current by asking the server for it again. All HTML is made there.
const PAUSE_MS = 3000;
const PATIENCE_MS = 10000;
const filter = document.querySelector("input[name=q]");
let shown = document.querySelector("main").innerHTML;
let latest = 0;

async function refresh() {
  const mine = ++latest;
  let page;
  try {
    // A request cannot be made to an address that holds credentials, as the page's own may.
    const address = location.origin + location.pathname + location.search;
    const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    page = null;
  }
  if (mine !== latest) return;
  const main = page?.getElementById("offline") && page.querySelector("main");
  document.getElementById("offline").hidden = Boolean(main);
  if (main && main.innerHTML !== shown && !isBeingCopied()) {
    shown = main.innerHTML;
    document.title = page.title;
    replaceKeepingPlace(document.querySelector("main"), main);
  }
}

function isBeingCopied() {
  const selection = getSelection();
  return !selection.isCollapsed && document.querySelector("main").contains(selection.anchorNode);
}

function replaceKeepingPlace(old, main) {
  const opened = [...old.querySelectorAll("details")].map((details) => details.open);
  const identity = (link) => `${link.closest("section")?.id} ${link.href}`;
  const focused = old.contains(document.activeElement) && identity(document.activeElement);
  old.replaceWith(main);
  main.querySelectorAll("details").forEach((details, index) => (details.open = opened[index]));
  [...main.querySelectorAll("a")].find((link) => identity(link) === focused)?.focus({ preventScroll: true });
}

filter.addEventListener("input", () => {
  history.replaceState(null, "", filter.value ? `?${new URLSearchParams({ q: filter.value })}` : "./");
  refresh();
});

(async () => {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    if (!document.hidden) await refresh();
  }
})();
