// Keeps the live parts of the page up to date, and always says how old it is.
const EVERY_MS = 3000;
const PATIENCE_MS = 10000;
const OLD_ANSWER_S = 15;

const element = (id) => document.getElementById(id);
const parts = [...document.querySelectorAll(".live")];
const loadedAt = Date.now();
let shownAt = loadedAt;
let isLost = false;
let isPaused = false;
let isFetching = false;

function spelled(since) {
  const s = Math.floor((Date.now() - since) / 1000);
  return s < 120 ? `${s}s` : s < 7200 ? `${Math.floor(s / 60)}m` : `${Math.floor(s / 3600)}h`;
}

function showAges() {
  const isLate = !isPaused && Date.now() - shownAt > EVERY_MS + PATIENCE_MS;
  element("age").textContent = `Updated ${spelled(shownAt)} ago.`;
  element("lost").hidden = !isLost;
  element("paused").hidden = !isPaused;
  element("freshness").className = isLost || isLate ? "lost" : isPaused ? "paused" : "";
  if (element("asked")) {
    element("asked").textContent = `${spelled(loadedAt)} ago`;
    element("answer").classList.toggle("old", Date.now() - loadedAt > OLD_ANSWER_S * 1000);
  }
}

// Changes only what differs, so that elements, and with them scrolling and focus, stay. An id says which is which.
function patch(shown, wanted) {
  const byId = new Map([...shown.children].filter((each) => each.id).map((each) => [each.id, each]));
  const unnamed = [...shown.childNodes].filter((each) => !each.id);
  const nodes = [...wanted.childNodes].map((next) => {
    const position = next.id ? -1 : unnamed.findIndex((each) => each.nodeName === next.nodeName);
    const old = position < 0 ? byId.get(next.id) : unnamed.splice(position, 1)[0];
    byId.delete(next.id);
    if (old?.nodeName !== next.nodeName) return next;
    if (old.nodeType === Node.ELEMENT_NODE) {
      old.getAttributeNames().filter((name) => !next.hasAttribute(name)).forEach((name) => old.removeAttribute(name));
      for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      patch(old, next);
    } else if (old.nodeValue !== next.nodeValue) {
      old.nodeValue = next.nodeValue;
    }
    return old;
  });
  const kept = new Set(nodes);
  [...shown.childNodes].filter((each) => !kept.has(each)).forEach((each) => each.remove());
  let place = shown.firstChild;
  for (const node of nodes) {
    if (node === place) place = place.nextSibling;
    else shown.insertBefore(node, place);
  }
}

function show(html) {
  const focused = document.activeElement;
  const scrolled = [...document.querySelectorAll(".wide")].map((each) => [each, each.scrollLeft]);
  const fetched = new DOMParser().parseFromString(html, "text/html");
  for (const part of parts) patch(part, fetched.getElementById(part.id));
  // An element that has changed places loses both.
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
  for (const [each, left] of scrolled) if (each.scrollLeft !== left) each.scrollLeft = left;
}

async function fetchLive() {
  const address = new URL(location);
  address.searchParams.set("live", "1");
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

// Sending a form to a server that is down would replace the page with the browser's own error.
async function submitIfUp(event) {
  event.preventDefault();
  const fields = [...new FormData(event.target, event.submitter)].filter(([, value]) => value.trim());
  try {
    await fetchLive();
    location.assign(`?${new URLSearchParams(fields)}`);
  } catch {
    isLost = true;
    element("down").hidden = false;
    element("down").scrollIntoView({ block: "nearest" });
    showAges();
  }
}

async function refresh() {
  if (document.hidden || isFetching) return;
  isFetching = true;
  try {
    const html = await fetchLive();
    const selection = getSelection();
    isLost = false;
    element("down").hidden = true;
    isPaused = !selection.isCollapsed && parts.some((each) => selection.containsNode(each, true));
    if (!isPaused) {
      show(html);
      shownAt = Date.now();
    }
  } catch {
    isLost = true;
  }
  isFetching = false;
  showAges();
}

showAges();
setInterval(showAges, 1000);
setInterval(refresh, EVERY_MS);
document.addEventListener("visibilitychange", refresh);
element("query")?.addEventListener("submit", submitIfUp);
