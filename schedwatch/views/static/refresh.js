// Keeps the page current by asking the server for it again. All HTML is made there.
const PAUSE_MS = 3000;
// A tab in the background still shows its count of incidents.
const HIDDEN_PAUSE_MS = 30000;
const PATIENCE_MS = 10000;
const REFRESHED = ["#health", "#warning", "main"];

const filter = document.querySelector("input[name=q]");
const offline = document.getElementById("offline");
let title = document.title;
let answeredAt = new Date();
let askedAt = Date.now();
let shownSearch = location.search;
let latestRequest = 0;

async function refresh() {
  const request = ++latestRequest;
  const search = location.search;
  askedAt = Date.now();
  const { page, isRefused } = await fetchPage(search);
  if (request !== latestRequest) return;
  if (page) {
    answeredAt = new Date();
    title = page.title;
    const pairs = REFRESHED.map((selector) => [document.querySelector(selector), page.querySelector(selector)]);
    const isAnotherView = search !== shownSearch;
    shownSearch = search;
    patchKeepingPlace([...pairs, [offline, page.getElementById("offline")]], { keepScroll: !isAnotherView });
    if (isAnotherView) scrollTo(0, 0);
  } else {
    const time = answeredAt.toISOString().slice(0, 19).replace("T", " ");
    const notice = offline.cloneNode();
    const why = isRefused ? "The server refuses your login: reload the page to sign in." : "The server does not answer.";
    notice.textContent = `${why} This is what it said at ${time} UTC.`;
    patchKeepingPlace([[offline, notice]], { keepScroll: true });
  }
  document.title = page ? title : `(offline) ${title}`;
}

// There is no page if anything else answers, such as a proxy with an error or a login.
async function fetchPage(search) {
  try {
    // A request cannot be made to an address that holds credentials, as the page's own may.
    const response = await fetch(location.origin + location.pathname + search, {
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const isOurs = REFRESHED.every((selector) => page.querySelector(selector));
    return { page: isOurs ? page : null, isRefused: [401, 403].includes(response.status) };
  } catch {
    return {};
  }
}

filter.addEventListener("input", () => {
  const address = filter.value ? `?${new URLSearchParams({ q: filter.value })}` : location.pathname;
  const isFleetView = [...new URLSearchParams(location.search).keys()].every((name) => name === "q");
  // Back is to return to the view that the search began on, and not to each letter of it.
  if (isFleetView) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
  refresh();
});

addEventListener("popstate", () => {
  if (location.search === shownSearch) return;
  filter.value = new URLSearchParams(location.search).get("q") ?? "";
  refresh();
});

document.addEventListener("visibilitychange", () => document.hidden || refresh());

(async () => {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    if (!document.hidden || Date.now() - askedAt >= HIDDEN_PAUSE_MS) await refresh();
  }
})();
