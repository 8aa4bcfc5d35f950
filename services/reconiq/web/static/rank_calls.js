// Calls from the raters' pages to the node. Each has a time limit, because a stalled connection gives no error.
export const PATIENCE_MS = 8000;
export const RETRY_MS = 2000;

// The node itself understood a request and declined it, so sending it again would not help.
export class Refused extends Error {}

// Resolves to what `read` makes of the response. The time limit covers the body too.
export async function request(url, options, read, patienceMs = PATIENCE_MS) {
  const limit = new AbortController();
  const timer = setTimeout(() => limit.abort(), patienceMs);
  try {
    // A redirect or a page that is not ours comes from a proxy or a Wi-Fi login, and confirms nothing.
    const response = await fetch(url, { ...options, redirect: "error", signal: limit.signal });
    if (response.ok) return await read(response);
    const { error } = await response.json().catch(() => ({}));
    if (typeof error === "string" && [400, 403, 404].includes(response.status)) throw new Refused(error);
    throw new Error(response.status === 401 ? "you are logged out; reload this page" : `the server answered ${response.status}`);
  } catch (error) {
    // The browser's own errors are of other classes, and their wording means nothing to a rater.
    throw [Error, Refused].includes(error.constructor) ? error : new Error("no answer from the server");
  } finally {
    clearTimeout(timer);
  }
}

export function call(method, url, body, patienceMs) {
  const options = { method, headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  return request(url, options, (response) => response.json(), patienceMs);
}

// Waits before the next attempt. The wait ends early when the network or the rater comes back.
export function pause(ms) {
  const over = new AbortController();
  return new Promise((resolve) => {
    setTimeout(resolve, ms);
    for (const name of ["online", "visibilitychange"]) addEventListener(name, resolve, { signal: over.signal });
  }).finally(() => over.abort());
}
