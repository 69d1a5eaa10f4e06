// What the three Node servers share: the schema, and a DataLoader over one MGET.
// They are measured on a warm cache only, so they have no SQL.
import { readFileSync } from "node:fs";
import DataLoader from "dataloader";
import Redis from "ioredis";
import { fields } from "./fields.js";

export const port = Number(process.env.PORT);
export const typeDefs = readFileSync(process.env.SCHEMA_FILE, "utf8");

const redis = new Redis(process.env.REDIS_URL, { enableAutoPipelining: true });

async function loadShops(ids) {
  const values = await redis.mget(ids.map((id) => `cache:shop:${id}`));
  return values.map((value) => {
    if (value === null) return new Error("not cached");
    return value === "" ? null : JSON.parse(value);
  });
}

export const context = () => ({ loader: new DataLoader(loadShops) });

export const resolvers = {
  Query: {
    shop: (_, { id }, { loader }) => loader.load(id),
    shops: (_, { ids }, { loader }) => loader.loadMany(ids),
  },
  ...fields,
};
