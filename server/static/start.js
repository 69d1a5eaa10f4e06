const examples = `# Press the play button and pick an example.
# The book at the top left opens the docs.

query OneShop {
  shop(id: 1) {
    name
    type { name }
    address
    score
  }
}

# Null. Redis now holds "" for this id, so asking again costs no SQL.
query AbsentShop {
  shop(id: 999999999) { name }
}

# One Redis MGET, answered in the order asked.
query SeveralShops {
  shops(ids: [3, 1, 999999999, 2]) { id name }
}

# Nearest first. Pass endCursor as \`after\` for the next page.
query Search {
  findShops(near: { x: 120.15, y: 30.31 }, first: 5) {
    edges { distance node { name } }
    pageInfo { hasNextPage endCursor }
  }
}
`;

ReactDOM.createRoot(document.getElementById("graphiql")).render(
  React.createElement(GraphiQL, {
    fetcher: GraphiQL.createFetcher({ url: location.pathname, enableIncrementalDelivery: false }),
    defaultQuery: examples,
  }),
);
