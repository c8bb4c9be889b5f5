// The admin API. Addresses are relative, so the console works under a proxy's prefix.

const TOKEN = "lineage-gateway-token";
const READ_TIMEOUT_MS = 30_000;

export class ApiError extends Error {
  constructor(message, status, code) {
    super(message);
    Object.assign(this, { status, code });
  }
}

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

export function address(parts, query = {}) {
  return `${path(parts)}?${new URLSearchParams(query)}`;
}

export function get(from) {
  return call(from, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
}

export function post(parts, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return call(path(parts), { method: "POST", headers, body: JSON.stringify(body) });
}

function path(parts) {
  return ["api", ...parts.map(encodeURIComponent)].join("/");
}

async function call(to, { headers = {}, ...options }) {
  if (token.get()) headers.Authorization = `Bearer ${asHeader(token.get())}`;
  let response;
  try {
    response = await fetch(to, { headers, ...options });
  } catch {
    throw new ApiError("The gateway does not answer.");
  }
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  const message = body?.error ?? `The gateway's answer (HTTP ${response.status}) cannot be read.`;
  throw new ApiError(message, response.status, body?.code);
}

// A header holds bytes, and fetch refuses any character that is not one.
function asHeader(text) {
  return String.fromCharCode(...new TextEncoder().encode(text));
}
