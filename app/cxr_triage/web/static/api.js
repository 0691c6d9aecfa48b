// Requests from a page to the service.

export const csrfToken = document.querySelector('meta[name="csrf-token"]').content;

/** A problem document, or a request that got no answer (status 0). `message` is fit to show. */
export class ApiError extends Error {
  constructor(status, code, message) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** `fetch`, which also takes `json` for a body. Gives the Response, or throws an ApiError. */
export async function request(path, { json, headers, ...options } = {}) {
  headers = { "X-CSRF-Token": csrfToken, ...headers };
  if (json !== undefined) {
    options = { method: "POST", body: JSON.stringify(json), ...options };
    headers["Content-Type"] = "application/json";
  }
  let response;
  try {
    response = await fetch(path, { ...options, headers });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new ApiError(0, "unreachable", "The service did not answer. Check the network and try again.");
  }
  if (response.ok) return response;
  if (response.status === 401) {
    document.body.hidden = true; // Whoever is at the screen now is not signed in.
    location.assign(`/sign-in?next=${encodeURIComponent(location.pathname)}`);
  }
  // A proxy's own error page is not a problem document.
  const problem = await response.json().catch(() => ({}));
  const message = problem.detail ?? `The service answered ${response.status}. Try again.`;
  throw new ApiError(response.status, problem.code ?? "failed", message);
}

/** As `request`, but gives the JSON body, or null where there is none. */
export async function api(path, options) {
  const response = await request(path, options);
  return response.status === 204 ? null : response.json();
}
