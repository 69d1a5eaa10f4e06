import pytest

from shopql.data.errors import ShopqlError

pytestmark = pytest.mark.parametrize("dialect", ["sqlite"])


@pytest.mark.parametrize(
    ("file", "footers"),
    [
        ("name,address,sold\na,1 Elm,1\nTotal,2 Elm,2\nTOTAL:,,9\n合计,,9", 2),
        ("name,sold\na,1\nb,2\nTotal: 2 shops,3\nSource: us,", 2),
        ("name,sold\na,1\nTotal,1\nb,2\n小计,2\nSubtotal,3", 3),
        ("id,name\n1,a\n,Source: city hall\n,NOTES:\n,数据来源：统计局\n,© City", 4),
    ],
)
async def test_a_footer_is_no_shop_unless_the_flag_says_so(load, file, footers):
    with pytest.raises(ShopqlError, match=r"line \d: .* looks like a row of totals.*--no-footer"):
        await load(file)
    assert (await load(file, no_footer=True, dry_run=True)).added == file.count("\n")
    summary = await load(file, skip_bad=True)
    assert (summary.added, summary.skipped) == (file.count("\n") - footers, footers)


@pytest.mark.parametrize(
    "file",
    [
        "name,hours\na,8-17\nTotal,0-24\nSource: Juice Bar,9-12",
        "name,stars\na,4\nNote: Coffee,5",
        "name,address\na,10\nb,20\nTotal,30",
        "id,name,sold\n0,Total,4",
        "name,x,y\nTotal,0,51.5",
        "name\nTotal Wine\nNotes",
        '\n{"name": "a", "area": "b"}\n{"name": "Note: Coffee"}',
    ],
)
async def test_a_shop_may_have_a_name_like_a_footers(load, file):
    assert (await load(file, "shops")).added == file.count("\n")


async def test_a_number_in_a_kept_text_is_an_amount(load):
    rows = "a;10\n合计;30\nTotal;$2,000.25\nTotal;2 000,25 €\nTotal;30 a day"
    assert (await load(f"name;revenue\n{rows}", keep=["revenue"], skip_bad=True)).skipped == 3


async def test_a_stored_shop_is_never_a_footer(load):
    await load("name\nTotal", no_footer=True)
    assert (await load("name,sold\na,1\nb,2\nTotal,3")).updated == 1
