// No line is longer than 48 characters, which is what the editor shows in a window of 1280 px.
const examples = `# Press the play button and pick an example.
# The book at the top left opens the docs.

# The first shops of any catalogue. Try
# adding name: "tea", or pass endCursor as
# \`after\` for the next page.
query Search {
  findShops(first: 5) {
    totalCount
    edges { node { id name } }
    pageInfo { hasNextPage endCursor }
  }
}

query OneShop {
  shop(id: 1) {
    name
    type { name }
    address
    score
  }
}

# Null. Redis now holds "" for this id, so
# asking again costs no SQL.
query AbsentShop {
  shop(id: 999999999) { name }
}

# One Redis MGET, answered in the order asked.
query SeveralShops {
  shops(ids: [3, 1, 999999999, 2]) { id name }
}

# Counts for a list of filters, and markers
# for a map at zoom 13.
query FacetsAndClusters {
  findShops(first: 1) {
    facet(field: "area") { value count }
    clusters(zoom: 13) { x y count }
  }
}

# This adds a real shop. Start shopql with
# SHOPQL_WRITE_TOKEN set, and put its value
# under Headers, below, in this form:
# { "Authorization": "Bearer <token>" }
mutation AddShop {
  createShop(input: { name: "Tea Room" }) {
    id
    name
  }
}
`;
