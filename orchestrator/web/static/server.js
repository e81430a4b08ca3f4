// Requests to the server, as this session.

const csrf = document.querySelector('meta[name="csrf-token"]').content;

export class Refusal extends Error {}

export async function request(url, { headers, ...options } = {}) {
  const response = await fetch(url, { ...options, headers: { "X-CSRF-Token": csrf, ...headers } });
  if (response.status === 401) {
    location.assign(`/login?${new URLSearchParams({ next: location.pathname + location.search })}`);
  }
  if (response.status < 400) return response;
  const { detail } = await response.json().catch(() => ({}));
  const Kind = response.status < 500 ? Refusal : Error;
  throw new Kind(detail ?? `The server answered ${response.status}.`);
}

export async function api(method, route, body) {
  const json = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await request(`/api/v1${route}`, { method, ...json });
  return response.status === 204 ? null : response.json();
}
