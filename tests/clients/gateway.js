// Composes shopql with a subgraph of reviews, sends the operations given as arguments to Apollo's
// gateway over HTTP, and prints the replies.
import { ApolloGateway, IntrospectAndCompose, RemoteGraphQLDataSource } from "@apollo/gateway";
import { ApolloServer } from "@apollo/server";
import { startStandaloneServer } from "@apollo/server/standalone";
import { buildSubgraphSchema } from "@apollo/subgraph";
import { parse } from "graphql";

if (process.env.APOLLO_TELEMETRY_DISABLED !== "true") throw new Error("Telemetry must be off.");

const typeDefs = parse(`
  extend schema @link(url: "https://specs.apollo.dev/federation/v2.3", import: ["@key", "@shareable"])
  type Query { reviews: [Review!]!, pageOfReviews: PageInfo }
  type PageInfo @shareable {
    hasNextPage: Boolean!, hasPreviousPage: Boolean!, startCursor: String, endCursor: String
  }
  type Review { text: String!, shop: Shop, about: ShopType }
  type Shop @key(fields: "id") { id: ID!, reviews: [Review!]! }
  type ShopType @key(fields: "id", resolvable: false) { id: ID! }
`);
const reviews = [
  { text: "Fine tea", shop: { id: "1" }, about: { id: "1" } },
  { text: "Good bread", shop: { id: "2" }, about: { id: "2" } },
  { text: "Closed down", shop: { id: "404" } },
];
const resolvers = {
  Query: { reviews: () => reviews },
  Shop: { reviews: ({ id }) => reviews.filter(({ shop }) => shop.id === id) },
};

async function start(options) {
  const logger = { debug() {}, info() {}, warn: console.error, error: console.error };
  const server = new ApolloServer({ ...options, logger, includeStacktraceInErrorResponses: false });
  const { url } = await startStandaloneServer(server, {
    listen: { host: "127.0.0.1", port: 0 },
    context: async ({ req }) => ({ authorization: req.headers.authorization }),
  });
  return { server, url };
}

const subgraph = await start({ schema: buildSubgraphSchema({ typeDefs, resolvers }) });
const subgraphs = [
  { name: "shops", url: process.env.SHOPQL_URL },
  { name: "reviews", url: subgraph.url },
];
const gateway = await start({
  gateway: new ApolloGateway({
    supergraphSdl: new IntrospectAndCompose({ subgraphs }),
    buildService: ({ url }) =>
      new RemoteGraphQLDataSource({
        url,
        willSendRequest({ request, context: { authorization } }) {
          if (authorization) request.http.headers.set("authorization", authorization);
        },
      }),
  }),
});

const replies = [];
for (const { query, headers } of JSON.parse(process.argv[2])) {
  const response = await fetch(gateway.url, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body: JSON.stringify({ query }),
  });
  replies.push(await response.json());
}
console.log(JSON.stringify(replies));
await gateway.server.stop();
await subgraph.server.stop();
