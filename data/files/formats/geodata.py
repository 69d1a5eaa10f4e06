"""The rows of GeoJSON, and of the JSON that OpenStreetMap's Overpass service answers with."""

import re
from typing import Any

from shopql.data.errors import ShopqlError
from shopql.data.files.columns import POINT

# WGS 84, and the national systems in degrees, which differ from it by a few metres at most.
IN_DEGREES = {84, 4326, 4979, 4167, 4171, 4258, 4269, 4283, 4490, 4612, 4617, 4674, 6668, 7844}


def check_is_in_degrees(crs: Any) -> None:
    """`crs` names a coordinate system, as older GeoJSON or GeoParquet does."""
    match crs:
        case {"properties": {"name": name} | {"code": name}} | {"id": {"code": name}}:
            code = re.search(r"[0-9]{1,9}$", str(name))
            if code and int(code[0]) not in IN_DEGREES:
                raise ShopqlError(
                    f"The file's coordinates are in EPSG:{code[0]}, and not the longitudes and "
                    "latitudes of EPSG:4326. To convert it: ogr2ogr -t_srs EPSG:4326 NEW OLD"
                )


def check_answer(members: dict[str, Any], count: int) -> None:
    """Map servers answer a large query with its first page, which is valid JSON by itself.

    `members` are those of the object that holds the `count` rows.
    """
    check_is_in_degrees(members.get("crs"))
    match members:
        case {"remark": str(remark)} if "error" in remark:
            raise ShopqlError(f"Overpass did not finish this answer. It says: {remark!r}")
        case {"exceededTransferLimit": True} | {"properties": {"exceededTransferLimit": True}}:
            sign = "exceededTransferLimit"  # ArcGIS
        case {"numberMatched": int(matched)} if matched > count:
            sign = "numberMatched"  # WFS, and OGC API Features
        case _:
            return
    raise ShopqlError(
        f"The file is only a part of the server's data, as its {sign} shows. Download all the "
        "pages into one file, for example with ogr2ogr. To import just this part, remove "
        f"{sign} from the file."
    )


def columns_of_feature(feature: dict[str, Any]) -> dict[str, Any]:
    properties = feature.get("properties") or {}
    if not isinstance(properties, dict):
        raise ValueError("the feature's properties are not an object")
    check_is_in_degrees(feature.get("crs"))
    # Many tools number their features from 0, and taking that for an id would overwrite shops.
    own_id = {"feature.id": feature["id"]} if "id" in feature else {}
    return properties | own_id | columns_of_geometry(feature["geometry"])


def columns_of_geometry(geometry: Any) -> dict[str, Any]:
    match geometry:
        case None | {"coordinates": [] | None}:
            return {}
        case {"type": "Point", "coordinates": [x, y, *_]} | {
            "type": "MultiPoint",
            "coordinates": [[x, y, *_]],
        }:
            return dict(zip(POINT, (x, y), strict=True))
    return dict.fromkeys(POINT, ValueError("is not a point"))


def columns_of_element(element: dict[str, Any]) -> dict[str, Any]:
    """An element's tags, and its own members under the names that Overpass's CSV gives them.

    Its id is no shop's id, as a node and a way may have the same one.
    """
    tags, centre = element.get("tags", {}), element.get("center", element)
    if not (isinstance(tags, dict) and isinstance(centre, dict)):
        raise ValueError("the element's tags or its center are not an object")
    # The tag `type` says how the parts of a relation fit together, and not what a shop sells.
    columns = {f"tags.{key}" if key in ("id", "type") else key: tag for key, tag in tags.items()}
    columns |= {f"@{key}": element[key] for key in ("id", "type") if key in element}
    return columns | {f"@{key}": centre[key] for key in ("lat", "lon") if key in centre}
