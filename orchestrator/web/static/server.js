// Requests to the server, as this session. A route is a path below the root, which only this file adds.

const csrf = document.querySelector('meta[name="csrf-token"]').content;
/** The path under which a proxy serves us, or an empty text. */
export const root = document.querySelector('meta[name="root"]').content;

/** The name of the time zone in which this page gives times. */
export const zone = document.querySelector('meta[name="zone"]').content;

export class Refusal extends Error {}

export const currentRoute = () => location.pathname.slice(root.length);

export const visit = (route) => location.assign(root + route);

// A poll that is refused meanwhile must not start a second navigation, which would abort the first.
let isLoggingOut = false;

export async function logOut() {
  isLoggingOut = true;
  try {
    await request("/logout", { method: "POST" });
  } catch (error) {
    isLoggingOut = false;
    throw error;
  }
  visit("/login");
}

export async function request(route, { headers, ...options } = {}) {
  const sent = fetch(root + route, { ...options, headers: { "X-CSRF-Token": csrf, ...headers } });
  const response = await sent.catch(inPlainWords);
  if (response.status === 401 && !isLoggingOut) {
    visit(`/login?${new URLSearchParams({ next: location.pathname + location.search })}`);
  }
  if (response.status < 400) return response;
  const { detail } = await response.json().catch(() => ({}));
  const Kind = response.status < 500 ? Refusal : Error;
  throw Object.assign(new Kind(detail ?? `The server answered ${response.status}.`), { status: response.status });
}

/** Each browser has its own words for a request that got no answer, and none says what to do. */
function inPlainWords(error) {
  if (!(error instanceof TypeError)) throw error;
  throw new Error(navigator.onLine ? "The server does not answer." : "This device is offline.");
}

export async function api(method, route, body) {
  const json = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await request(`/api/v1${route}`, { method, ...json });
  return response.status === 204 ? null : response.json();
}
