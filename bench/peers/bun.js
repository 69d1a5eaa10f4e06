// The fastest JavaScript stack known: graphql-jit, DataLoader and Bun's own Redis client, behind a
// bare Bun.serve. It has no limits, deadlines or metrics, and is measured on a warm cache only.
import { readFileSync } from "node:fs";
import DataLoader from "dataloader";
import { buildSchema, parse, validate } from "graphql";
import { compileQuery } from "graphql-jit";
import { fields } from "./fields.js";

const redis = new Bun.RedisClient(process.env.REDIS_URL);

async function loadShops(ids) {
  const values = await redis.send("MGET", ids.map((id) => `cache:shop:${id}`));
  return values.map((value) => {
    if (value === null) return new Error("not cached");
    return value === "" ? null : JSON.parse(value);
  });
}

// Usually each request has a loader of its own. One for all requests, with no cache, lets those of
// one turn of the loop share an MGET, which is faster still.
const shared = new DataLoader(loadShops, { cache: false, batchScheduleFn: setImmediate });
const newLoader = process.argv.includes("--shared") ? () => shared : () => new DataLoader(loadShops);

const schema = buildSchema(readFileSync(process.env.SCHEMA_FILE, "utf8"));
const resolvers = {
  Query: {
    shop: (_, { id }, loader) => loader.load(id),
    shops: (_, { ids }, loader) => loader.loadMany(ids),
  },
  ...fields,
};
for (const [type, byField] of Object.entries(resolvers)) {
  for (const [name, resolve] of Object.entries(byField)) {
    schema.getType(type).getFields()[name].resolve = resolve;
  }
}

const compiled = new Map();

function execute({ query, operationName, variables }, loader) {
  let operation = compiled.get(query);
  if (operation === undefined) {
    const document = parse(query);
    const errors = validate(schema, document);
    if (errors.length > 0) return { errors };
    operation = compileQuery(schema, document, operationName);
    compiled.set(query, operation);
  }
  return operation.query(undefined, loader, variables);
}

Bun.serve({
  hostname: "127.0.0.1",
  port: Number(process.env.PORT),
  async fetch(request) {
    const body = await request.json();
    const loader = newLoader();
    if (!Array.isArray(body)) return Response.json(await execute(body, loader));
    return Response.json(await Promise.all(body.map((entry) => execute(entry, loader))));
  },
});
