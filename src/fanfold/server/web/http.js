// The server's errors, and which of them are worth another try.
//
//   const response = await checked(fetch(url, { signal }));    // throws a Problem unless it is 2xx
//
// A Problem has the server's `status`, `code` and, as its message, `detail`. When no answer came,
// its status is 0 and its code "unreachable".

const PASSING_STATUSES = new Set([0, 408, 429, 502, 503, 504]);
const PASSING_CODES = new Set(["conversation_busy", "run_busy", "taken_over"]);
const FIRST_DELAY_MS = 400;
const LONGEST_DELAY_MS = 5000;
const LONGEST_RETRY_AFTER_MS = 3_600_000;

export class Problem extends Error {
  constructor({ status = 0, code = "unreachable", detail = "The server cannot be reached." } = {}, retryAfterMs = 0) {
    super(detail);
    Object.assign(this, { name: "Problem", status, code, retryAfterMs });
    this.retryAt = Date.now() + Math.min(retryAfterMs, LONGEST_RETRY_AFTER_MS);
  }
}

export async function checked(fetching) {
  const response = await reaching(fetching);
  if (response.ok) return response;
  const { status, headers } = response;
  // A proxy's error page is not JSON.
  const { code = "failed", detail = `The server answered ${status}.` } = (await response.json().catch(() => null)) ?? {};
  throw new Problem({ status, code, detail }, 1000 * Number(headers.get("Retry-After")) || 0);
}

/** Await a fetch or a read of its body, which reports a broken connection as a bare TypeError. */
export async function reaching(promise) {
  try {
    return await promise;
  } catch (error) {
    throw error instanceof TypeError ? new Problem() : error;
  }
}

/** Whether the same request may well succeed later. */
export function passing(error) {
  if (error.status === undefined) return error instanceof TypeError;
  return PASSING_STATUSES.has(error.status) || PASSING_CODES.has(error.code);
}

/** How long to wait after so many failures in a row. The jitter keeps clients from coming back together. */
export function backOff(failures, error) {
  const delay = Math.min(FIRST_DELAY_MS * 2 ** (failures - 1), LONGEST_DELAY_MS) * (0.75 + Math.random() / 4);
  return Math.max(delay, Math.min(error?.retryAfterMs ?? 0, LONGEST_RETRY_AFTER_MS));
}
