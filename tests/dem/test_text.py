import codecs
import gzip

import numpy as np
import pytest
import rasterio
import rioxarray  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal

import terrain_pipeline as tp
from terrain_pipeline.dem import text as text_files
from tests.dem.forms import ascii_grid, xyz


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: codecs.BOM_UTF8 + text,
        lambda text: text.upper(),
        lambda text: text.replace(b" ", b"\t") + b"\n\n",
        lambda text: text.replace(b".", b","),
    ],
    ids=["CRLF", "BOM", "upper case", "tabs and empty rows", "decimal commas"],
)
@pytest.mark.parametrize(("name", "text"), [("dem.asc", ascii_grid), ("dem.xyz", xyz)])
def test_text_as_people_save_it_reads_as_clean(heights, tmp_path, name, text, change):
    (tmp_path / name).write_bytes(change(text(heights).encode()))
    (tmp_path / "dem.prj").write_text(rasterio.CRS.from_epsg(3857).to_wkt(), "utf-8-sig")
    dem = tp.read_dem(tmp_path / name)
    assert_array_equal(dem, heights)
    assert (dem.x[0], dem.y[-1], dem.rio.crs.to_epsg()) == (1015, 2015, 3857)


@pytest.mark.parametrize(
    ("header", "south_west", "spacing"),
    [
        ("xllcorner 1000\nyllcorner 2000\ncellsize 10", (2005, 1005), (10, 10)),
        ("xllcenter 1000\nyllcenter 2000\ncellsize 10", (2000, 1000), (10, 10)),
        ("xllcorner 1000\nyllcorner 2000\ndx 10\ndy 20", (2010, 1005), (20, 10)),
    ],
)
def test_ascii_headers_place_the_cell_centres(heights, tmp_path, header, south_west, spacing):
    (tmp_path / "dem.asc").write_text(ascii_grid(heights, header))
    dem = tp.read_dem(tmp_path / "dem.asc")
    assert ((dem.y[-1], dem.x[0]), tp.ground_spacing(dem)) == (south_west, spacing)


def test_nan_among_whole_numbers_is_a_void(tmp_path):
    (tmp_path / "dem.asc").write_text(ascii_grid(np.array([[1, 2], [np.nan, 4]])))
    assert_array_equal(tp.read_dem(tmp_path / "dem.asc"), [[1, 2], [np.nan, 4]])


def test_xyz_columns_named_latitude_and_longitude_are_degrees(heights, tmp_path):
    rows = (f"{79.5 - row},{column},{z}\n" for (row, column), z in np.ndenumerate(heights))
    (tmp_path / "dem.csv").write_text("Latitude,Longitude,Elevation\n" + "".join(rows))
    dem = tp.read_dem(tmp_path / "dem.csv")
    assert_array_equal(dem, heights)
    assert_allclose(tp.ground_spacing(dem), (111412, 55800), rtol=1e-4)


@pytest.mark.parametrize("pack", ["", ".gz"])
@pytest.mark.parametrize(("name", "text"), [("dem.asc", ascii_grid), ("dem.xyz", xyz)])
def test_word_among_the_numbers_is_not_a_height_of_zero(heights, tmp_path, name, text, pack):
    def read(word):
        content = text(heights).replace("nan", word).encode()
        (tmp_path / (name + pack)).write_bytes(gzip.compress(content) if pack else content)
        return tp.read_dem(tmp_path / (name + pack))

    heights[0, 0] = heights[30, 7] = np.nan
    for void in ("NaN", "NAN", "NA", "null", "NULL", "-nan"):
        assert_array_equal(read(void), heights)
    for word in ("lake", "-", "3.5-"):
        with pytest.raises(OSError, match=f"'{word}' among its numbers"):
            read(word)


@pytest.mark.parametrize("per_line", [1, 7, 2000])
def test_ascii_rows_may_be_wrapped_anywhere(heights, tmp_path, monkeypatch, per_line):
    monkeypatch.setattr(text_files, "_BLOCK_CHARACTERS", 500)
    header, words = ascii_grid(heights).splitlines()[:5], list(map(str, heights.ravel()))
    lines = [" ".join(words[at : at + per_line]) for at in range(0, len(words), per_line)]
    (path := tmp_path / "dem.asc").write_text("\n".join(header + lines))
    assert_array_equal(tp.read_dem(path), heights)
    part = tp.read_dem(path, bounds=(1300, 2300, 1600, 2600), bounds_crs="native")
    assert_array_equal(part, heights[20:30, 10:20])


def test_ascii_grid_with_more_numbers_than_its_header_says_is_refused(heights, tmp_path):
    (tmp_path / "dem.asc").write_text(ascii_grid(heights).replace("ncols 50", "ncols 49"))
    with pytest.raises(OSError, match="40 x 49 cells, and it holds 2,000"):
        tp.read_dem(tmp_path / "dem.asc")


@pytest.mark.parametrize("separator", [" ", "   ", "\t", ",", ", ", ";"])
def test_points_may_come_in_any_order_and_absent_ones_are_voids(
    heights, tmp_path, monkeypatch, separator
):
    monkeypatch.setattr(text_files, "_BLOCK_CHARACTERS", 5000)
    header, *rows = xyz(heights, separator).splitlines()
    del rows[50:100], rows[7]
    heights[1] = heights[0, 7] = np.nan
    np.random.default_rng(0).shuffle(rows)
    (tmp_path / "dem.xyz").write_text("\n".join(["Survey of 2020", "", header, *rows]))
    assert_array_equal(tp.read_dem(tmp_path / "dem.xyz"), heights)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("id,Easting (m),Northing (m),Height (m)", "7,{x},{y},{z}"),
        ('"","x","y","dem"', '"7",{x},{y},{z}'),
        ("name,z,y,x,note", "Old Peak,{z},{y},{x},seen twice"),
        ("# north east value", "{y} {x} {z}"),
        ("# A survey\n# north east value\n# of 2020", "{y} {x} {z}"),
        ("# A survey of 2020", "{x} {y} {z} 7"),
        ("year\tX coord\tY coord\tnote\tZ", "2020\t{x}\t{y}\t\t{z}"),
        ('"X";"Y";"Z"', '"{x}";"{y}";"{z},0"'),
    ],
)
def test_columns_are_found_by_their_names(tmp_path, header, row):
    rows = [row.format(x=x, y=y, z=x - y) for y in (1000, 1010) for x in (500, 520, 540)]
    (tmp_path / "dem.csv").write_text("\n".join([header, *rows]))
    assert_array_equal(tp.read_dem(tmp_path / "dem.csv"), [[-510, -490, -470], [-500, -480, -460]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text + "1015 3185 0\n", "two heights"),
        (lambda text: text + "1030 3185 0\n", "not a grid"),
        (lambda text: text + "1015 213185 0\n", "not a grid"),
        (lambda text: text + "NaN 3185 0\n", "no coordinates"),
        (lambda text: text.rpartition(" ")[0], "cut short"),
        (lambda text: text[:40], "cut short|not a grid"),
        (lambda text: text.replace("1015", "?", 1), r"'\?' among its numbers"),
        (lambda text: text.replace(" ", ",").replace(".", ","), "more than 3 columns"),
        (lambda text: "x y z\n", "not a grid"),
        (lambda text: text.replace("z", "my z"), "lacks a column"),
        (lambda text: text.replace("z", "slope value"), "name one z"),
        (lambda text: text.replace("x y", "row column"), "name the columns x, y and z"),
    ],
)
def test_points_that_make_no_grid_are_refused(heights, tmp_path, change, message):
    (tmp_path / "dem.xyz").write_text(change(xyz(heights)))
    with pytest.raises((OSError, ValueError), match=message):
        tp.read_dem(tmp_path / "dem.xyz")


def test_rounding_in_the_coordinates_moves_no_point(heights, tmp_path):
    rows = (
        f"{7 + column / 3600 + row * 1e-12!r} {46 - row / 3600:.5f} {z}\n"
        for (row, column), z in np.ndenumerate(heights)
    )
    (tmp_path / "dem.xyz").write_text("".join(rows))
    assert_array_equal(tp.read_dem(tmp_path / "dem.xyz", crs=4326), heights)


def test_tiles_of_points_under_another_ending_join(heights, tmp_path):
    rows = xyz(heights).splitlines()[1:]
    (tmp_path / "north.txt").write_text("\n".join(rows[:1000]))
    (tmp_path / "south.txt").write_text("\n".join(rows[1000:]))
    assert_array_equal(tp.read_dem(tmp_path / "*.txt"), heights)
