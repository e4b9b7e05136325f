// Replaces only the tables, so that what is typed in a form stays.
const EVERY_MS = 3000;

async function refresh() {
  try {
    if (!document.hidden) {
      const response = await fetch("live" + location.search, { signal: AbortSignal.timeout(2 * EVERY_MS) });
      if (!response.ok) throw new Error(response.statusText);
      const live = document.getElementById("live");
      const html = await response.text();
      const isInUse = live.contains(document.activeElement) || !getSelection().isCollapsed;
      if (!isInUse) live.innerHTML = html;
      document.getElementById("lost").hidden = true;
    }
  } catch {
    document.getElementById("lost").hidden = false;
  }
  setTimeout(refresh, EVERY_MS);
}

setTimeout(refresh, EVERY_MS);
