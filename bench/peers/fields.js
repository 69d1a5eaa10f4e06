// The fields of a shop that are not just read from its JSON.
const types = new Map(JSON.parse(process.env.SHOP_TYPES).map((type) => [type.id, type]));

export const fields = {
  Shop: {
    type: (shop) => types.get(shop.typeId),
    images: (shop) => shop.images.split(",").filter(Boolean),
    createTime: (shop) => `${new Date(shop.createTime).toISOString().slice(0, 19)}+00:00`,
  },
};
