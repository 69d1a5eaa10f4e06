// Runs graphql-http's audit of the GraphQL over HTTP specification, and prints each outcome.
import { auditServer } from "graphql-http";

const results = await auditServer({ url: process.env.SHOPQL_URL });
console.log(JSON.stringify(results.map(({ name, status, reason }) => ({ name, status, reason }))));
