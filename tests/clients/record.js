// Loaded before a client's set-up: notes each request that it sends, and prints them at the end.
const requests = [];
const fetch = globalThis.fetch;

globalThis.fetch = async (url, options = {}) => {
  const response = await fetch(url, options);
  const reply = await response.clone().text();
  requests.push({ method: options.method, body: options.body ?? null, url: String(url), reply });
  return response;
};
process.on("exit", () => console.error(JSON.stringify(requests)));
