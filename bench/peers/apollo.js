import { ApolloServer } from "@apollo/server";
import { startStandaloneServer } from "@apollo/server/standalone";
import { context, port, resolvers, typeDefs } from "./shared.js";

const server = new ApolloServer({ typeDefs, resolvers, allowBatchedHttpRequests: true });
await startStandaloneServer(server, { context, listen: { host: "127.0.0.1", port } });
