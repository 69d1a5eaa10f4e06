// Talking to shopql.

const API =
  new URLSearchParams(location.search).get("api") ??
  `${location.protocol}//${location.hostname}:8000/graphql`;

/** Gives `{ data, errors }`. A reply may have both; one with no data is thrown. */
export async function ask(query, variables, signal) {
  let reply;
  try {
    const response = await fetch(API, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ query, variables }),
      signal,
    });
    reply = await response.json();
  } catch {
    throw new Error(`No answer from ${API}. Is shopql running, with this page's --cors-origin?`);
  }
  signal?.throwIfAborted();
  if (reply.data) return reply;
  const [error] = reply.errors ?? [{ message: `${API} is not a GraphQL server.` }];
  throw Object.assign(new Error(error.message), { code: error.extensions?.code });
}
