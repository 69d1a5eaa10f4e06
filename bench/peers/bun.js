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

// One loader for all requests, with no cache, lets those of one turn of the loop share an MGET.
const loader = new DataLoader(loadShops, { cache: false, batchScheduleFn: setImmediate });

const schema = buildSchema(readFileSync(process.env.SCHEMA_FILE, "utf8"));
const resolvers = {
  Query: { shop: (_, { id }) => loader.load(id), shops: (_, { ids }) => loader.loadMany(ids) },
  ...fields,
};
for (const [type, byField] of Object.entries(resolvers)) {
  for (const [name, resolve] of Object.entries(byField)) {
    schema.getType(type).getFields()[name].resolve = resolve;
  }
}

const compiled = new Map();

function execute({ query, operationName, variables }) {
  let operation = compiled.get(query);
  if (operation === undefined) {
    const document = parse(query);
    const errors = validate(schema, document);
    if (errors.length > 0) return { errors };
    operation = compileQuery(schema, document, operationName);
    compiled.set(query, operation);
  }
  return operation.query(undefined, undefined, variables);
}

Bun.serve({
  hostname: "127.0.0.1",
  port: Number(process.env.PORT),
  async fetch(request) {
    const body = await request.json();
    return Response.json(await (Array.isArray(body) ? Promise.all(body.map(execute)) : execute(body)));
  },
});
