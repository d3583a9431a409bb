import { apiKey, isKeyRefused } from "./key";

/** The server answered, but with an error. */
class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

interface Call {
  /** Lets a proxy send a conversation, and the questions about its server, to one replica. */
  conversation?: string;
  body?: object;
  key?: string;
  signal: AbortSignal;
}

/** Throws an error that a person can read, unless the server accepts the call. */
export async function call(path: string, { conversation, body, key = apiKey(), signal }: Call): Promise<Response> {
  const headers = new Headers();
  if (key) headers.set("Authorization", `Bearer ${key}`);
  if (conversation) headers.set("X-Session-Id", conversation);
  if (body) headers.set("Content-Type", "application/json");
  const request = { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal };
  const response = await fetch(path, { ...request, cache: "no-store" }).catch((cause) => {
    throw new Error("The server cannot be reached.", { cause });
  });
  if (key === apiKey()) isKeyRefused.value = response.status === 401;
  if (!response.ok) throw new Refusal(await explain(response), response.status);
  return response;
}

async function explain(response: Response): Promise<string> {
  if (response.status === 401) return "The API key is missing or wrong.";
  // A proxy's errors are not JSON.
  const reply: { error?: { message?: string } } | null = await response.json().catch(() => null);
  return `The server answered ${response.status}: ${reply?.error?.message ?? response.statusText}`;
}
