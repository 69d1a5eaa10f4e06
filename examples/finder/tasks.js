// Running requests so that a late reply never replaces a newer one, and no error goes unseen.

import { byId } from "./dom.js";

const failures = new Map(); // for each task whose last run failed: its message, and a way to retry

/**
 * Wraps `work(signal, ...args)`, which may throw or return GraphQL's errors.
 * Each call of the result aborts the one before it.
 */
export function latestOnly(work) {
  let latest;
  return async function run(...args) {
    latest?.abort();
    const { signal } = (latest = new AbortController());
    const errors = await work(signal, ...args).catch((error) => [error]);
    if (signal.aborted) return;
    if (errors) failures.set(run, { message: errors[0].message, retry: () => run(...args) });
    else failures.delete(run);
    const messages = new Set([...failures.values()].map(({ message }) => message));
    byId("error-text").textContent = [...messages].join(" ");
    byId("error").hidden = messages.size === 0;
  };
}

byId("retry").onclick = () => failures.forEach(({ retry }) => retry());
