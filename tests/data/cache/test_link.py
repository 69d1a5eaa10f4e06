import asyncio

from shopql.data.cache.link import RedisLink


async def test_any_number_of_silent_reconnects_to_the_same_server_change_nothing(redis_server):
    async with RedisLink(redis_server.url) as link:
        await link.identify()
        generation = link.generation
        for _ in range(1100):
            redis_server.client.client_kill_filter(_type="normal", skipme=True)
            await asyncio.sleep(0.001)
            assert await link.run("MGET", b"absent") == [None]
        assert link.generation == generation
