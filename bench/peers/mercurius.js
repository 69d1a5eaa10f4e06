import Fastify from "fastify";
import mercurius from "mercurius";
import { context, port, resolvers, typeDefs } from "./shared.js";

const app = Fastify();
app.register(mercurius, { schema: typeDefs, resolvers, context, jit: 1, allowBatchedQueries: true });
await app.listen({ host: "127.0.0.1", port });
