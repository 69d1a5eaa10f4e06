import { createServer } from "node:http";
import { createSchema, createYoga } from "graphql-yoga";
import { context, port, resolvers, typeDefs } from "./shared.js";

const schema = createSchema({ typeDefs, resolvers });
const yoga = createYoga({ schema, context, batching: { limit: 100 }, logging: false });
createServer(yoga).listen(port, "127.0.0.1");
