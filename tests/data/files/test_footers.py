import pytest

from shopql.data.errors import ShopqlError

pytestmark = pytest.mark.parametrize("dialect", ["sqlite"])


@pytest.mark.parametrize(
    ("file", "footers"),
    [
        ("name,address,sold\na,1 Elm,1\nTotal,2 Elm,2\nTOTAL:,,9\n合计,,9", 2),
        ("name,sold\na,1\nb,2\nTotal,3", 1),
        ("name,sold\na,1\nb,2\nTotal,3\nPrepared by Ann,", 1),
        ("name,address\na,1 Elm\nTotal,\nSource: us,\nPrepared by Ann,", 2),
        ("name,sold\na,1\nb,2\nTotal: 2 shops,3\nSource: us,", 2),
        ("name,sold\na,1\nSubtotal,1\nb,2\n小计,2", 2),
        ("id,name\n1,a\n,Source: city hall\n,NOTES:\n,数据来源：统计局\n,© City", 4),
    ],
)
async def test_a_footer_is_no_shop(load, file, footers):
    with pytest.raises(ShopqlError, match=r"line \d: .* looks like a (row of totals|note)"):
        await load(file)
    summary = await load(file, skip_bad=True)
    assert (summary.added, summary.skipped) == (file.count("\n") - footers, footers)


@pytest.mark.parametrize(
    "file",
    [
        "name,address\na,1 Elm\nNote: Coffee,\nTotal,\nb,2 Elm",
        "name,hours\na,8-17\nTotal,0-24",
        "name,hours\na,8-17\nSource: Juice Bar,9-12",
        "name,stars\na,4\nNote: Coffee,5",
        "name,stars\nShell,4\nTotal,4",
        "name,sold\nEsso,1\nShell,5\nTotal,4",
        "name\na\nNote: Coffee",
        "name\na\nTotal\nNote: Coffee\nb",
        "name,address\na,1 Elm\nb,\nc,\nTotal,",
        "name,address\na,10\nb,20\nTotal,30",
        '\n{"name": "a", "area": "b"}\n{"name": "Note: Coffee"}',
    ],
)
async def test_a_shop_may_have_a_name_like_a_footers(load, file):
    assert (await load(file, "shops")).added == file.count("\n")


@pytest.mark.parametrize(
    "rows",
    [
        "a;10\nb;20\n合计;30",
        "a;10\nb;20\nTotal;30",
        "a;$900.25\nb;$1,100\nTotal;$2,000.25",
        "a;900,25 €\nb;1.100,00 €\nTotal;2 000,25 €",
    ],
)
async def test_a_number_in_a_kept_text_is_an_amount(load, rows):
    with pytest.raises(ShopqlError, match=r"line 4: .* looks like a row of totals"):
        await load(f"name;revenue\n{rows}", keep=["revenue"])


@pytest.mark.parametrize("last", ["Total,25", "Total,30 a day"])
async def test_a_kept_text_that_is_no_sum_leaves_a_shop_a_shop(load, last):
    assert (await load(f"name,revenue\na,10\nb,20\n{last}", keep=["revenue"])).added == 3


async def test_a_stored_shop_is_never_a_footer(load):
    await load("name\nTotal")
    assert (await load("name,sold\na,1\nb,2\nTotal,3")).updated == 1


async def test_looking_for_the_last_shop_loses_no_row_of_a_long_file(load):
    assert (await load("name,area\nTotal,\n" + "a,b\n" * 2500)).added == 2501
