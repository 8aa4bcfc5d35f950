// Reloads the page every 30 seconds, but not while somebody is choosing a filter or has typed one.
let edited = false;
addEventListener("input", () => (edited = true));
addEventListener("pageshow", () => (edited = false));
setInterval(() => edited || document.activeElement.closest("form") || location.reload(), 30_000);
