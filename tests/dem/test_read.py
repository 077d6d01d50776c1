import codecs
import gzip
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import rasterio.shutil
import rioxarray  # noqa: F401
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import terrain_pipeline as tp
from terrain_pipeline.dem.options import DemOptions
from terrain_pipeline.dem.sources import source_files

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
US_FOOT = 1200 / 3937
DEGREES = {"crs": "EPSG:4326", "step": (-0.001, 0.001), "corner": (60.02, 10)}
FEET = {"crs": "EPSG:2286", "step": (-30 / US_FOOT, 30 / US_FOOT), "corner": (5e5, 1.6e6)}


def ascii_grid(heights, header="xllcorner 1000\nyllcorner 2000\ncellsize 30"):
    rows = (" ".join(f"{value:g}" for value in row) for row in heights)
    return "\n".join([f"ncols {heights.shape[1]}", f"nrows {len(heights)}", header, *rows, ""])


def xyz(heights, separator=" "):
    rows = (
        (1015 + 30 * column, 3185 - 30 * row, value)
        for (row, column), value in np.ndenumerate(heights)
    )
    return "".join(separator.join(map(str, row)) + "\n" for row in [("x", "y", "z"), *rows])


def netcdf(path, variables, units="m", step=30, engine="scipy"):
    """Rows run north, as is the custom."""
    rows, columns = next(iter(variables.values()))[0].shape
    axes = {"y": ("y", np.arange(rows) * step), "x": ("x", np.arange(columns) * step)}
    names = {"y": "degrees_north", "x": "degrees_east"} if units == "degrees" else {}
    coords = {
        dim: (*axis, {"units": names.get(dim, units), "axis": dim.upper()})
        for dim, axis in axes.items()
    }
    data = {name: (("y", "x"), values[::-1], attrs) for name, (values, attrs) in variables.items()}
    xr.Dataset(data, coords).to_netcdf(path, engine=engine)
    return path


def test_one_landscape_in_many_forms_has_the_same_statistics(heights, save, tmp_path):
    (tmp_path / "dem.asc").write_text(ascii_grid(heights))
    (tmp_path / "dem.xyz").write_text(xyz(heights))
    np.save(tmp_path / "dem.npy", np.asfortranarray(heights.astype(">f8")))
    forms = [
        tp.read_dem(save(heights)),
        tp.read_dem(save(heights, "cog.tif", driver="COG")),
        tp.read_dem(save(heights, "raw.bil", driver="EHdr")),
        tp.read_dem(tmp_path / "dem.asc"),
        tp.read_dem(tmp_path / "dem.xyz"),
        tp.read_dem(tmp_path / "dem.npy", spacing=30),
        tp.read_dem(netcdf(tmp_path / "classic.nc", {"z": (heights, {})})),
        tp.read_dem(netcdf(tmp_path / "km.nc", {"z": (heights, {})}, "km", 0.03, "h5netcdf")),
        tp.read_dem(save(heights[::-1], "south_up.tif", step=(30, 30))),
        tp.read_dem(save(heights[:, ::-1], "mirrored.tif", step=(-30, -30))),
        tp.read_dem(save(heights / US_FOOT, "feet.tif", **FEET), z_unit="us-ft"),
    ]
    expected = tp.measure(xr.DataArray(heights, forms[3].coords))
    for dem in forms:
        assert_allclose(dem, heights, rtol=2e-7)
        # A projection's scale differs from 1 by up to 0.04%.
        assert_allclose(tp.ground_spacing(dem), 30, rtol=5e-4)
        found = tp.measure(dem)
        for name in expected:
            assert_allclose(found[name], expected[name], rtol=1e-3, err_msg=name)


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


def test_srtm_is_placed_by_its_name_and_cannot_overflow(tmp_path):
    stored = np.full((1201, 1201), 20000, ">i2")
    stored[0, :2] = -20000, -32768
    with zipfile.ZipFile(tmp_path / "S01W010.hgt.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("S01W010.hgt", stored.tobytes())
    dem = tp.read_dem(tmp_path / "S01W010.hgt.zip")
    assert_allclose((dem.y[0], dem.x[0]), (0, -10), atol=1e-9)
    assert_array_equal(dem[1, :3].values - dem[0, :3].values, [40000, np.nan, 0])


def test_packed_files_read_as_plain(heights, save, tmp_path):
    (tmp_path / "dem.asc.gz").write_bytes(gzip.compress(ascii_grid(heights).encode()))
    with zipfile.ZipFile(tmp_path / "dem.zip", "w") as archive:
        archive.write(save(heights), "dem.tif")
    for name in ("dem.asc.gz", "dem.zip"):
        assert_array_equal(tp.read_dem(tmp_path / name), heights)


def test_rioxarray_sees_the_files_own_place(heights, save):
    dem = tp.read_dem(save(heights, **DEGREES))
    assert dem.rio.crs.to_epsg() == 4326
    assert dem.rio.transform().almost_equals(Affine(0.001, 0, 10, 0, -0.001, 60.02))
    assert_allclose(tp.ground_spacing(dem), (111.41, 55.80), rtol=1e-4)


def test_netcdf_axes_in_degrees_need_no_crs(heights, tmp_path):
    dem = tp.read_dem(netcdf(tmp_path / "dem.nc", {"z": (heights, {})}, "degrees", 0.001))
    assert_allclose(tp.ground_spacing(dem), (110.574, 111.319), rtol=1e-4)


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
@pytest.mark.parametrize("dims", [("y", "x"), ("x", "y"), ("lat", "lon"), ("lon", "lat")])
@pytest.mark.parametrize("order", [1, -1])
def test_netcdf_without_attributes_is_placed_by_its_coordinates(
    heights, tmp_path, engine, dims, order
):
    y, x = ("y", "x") if "x" in dims else ("lat", "lon")
    grid = xr.DataArray(heights, {y: 79.5 - np.arange(40), x: np.arange(50.0)}, name="h")
    grid[::order].transpose(*dims).to_netcdf(tmp_path / "dem.nc", engine=engine)
    dem = tp.read_dem(tmp_path / "dem.nc")
    assert_array_equal(dem, heights)
    assert_allclose(tp.ground_spacing(dem), 1 if x == "x" else (111412, 55800), rtol=1e-4)


def test_netcdf_with_no_even_coordinates_needs_spacing_and_keeps_its_order(heights, tmp_path):
    bare = xr.DataArray(heights, dims=("y", "x"), name="h")
    for grid in (bare, bare.assign_coords(y=-(np.arange(40) ** 2), x=np.arange(50))):
        grid.to_netcdf(tmp_path / "dem.nc", engine="scipy")
        with pytest.raises(ValueError, match="give spacing"):
            tp.read_dem(tmp_path / "dem.nc")
        assert_array_equal(tp.read_dem(tmp_path / "dem.nc", spacing=5), heights)


def test_xyz_columns_named_latitude_and_longitude_are_degrees(heights, tmp_path):
    rows = (f"{79.5 - row},{column},{z}\n" for (row, column), z in np.ndenumerate(heights))
    (tmp_path / "dem.csv").write_text("Latitude,Longitude,Elevation\n" + "".join(rows))
    dem = tp.read_dem(tmp_path / "dem.csv")
    assert_array_equal(dem, heights)
    assert_allclose(tp.ground_spacing(dem), (111412, 55800), rtol=1e-4)


@pytest.mark.parametrize(("name", "text"), [("dem.asc", ascii_grid), ("dem.xyz", xyz)])
def test_word_among_the_numbers_is_not_a_height_of_zero(heights, tmp_path, name, text):
    heights[30, 7] = np.nan
    (tmp_path / name).write_text(text(heights).replace("nan", "NaN"))
    assert_array_equal(tp.read_dem(tmp_path / name), heights)
    (tmp_path / name).write_text(text(heights).replace("nan", "NA"))
    with pytest.raises(OSError, match="'NA' among its numbers"):
        tp.read_dem(tmp_path / name)


def test_small_cells_with_no_crs_may_be_degrees(heights, save):
    path = save(heights, **DEGREES | {"crs": None})
    with pytest.raises(ValueError, match=r"may be degrees: give crs .* or spacing"):
        tp.read_dem(path)
    assert tp.ground_spacing(tp.read_dem(path, crs=4326))[1] == pytest.approx(55.8, abs=0.01)
    assert tp.ground_spacing(tp.read_dem(path, spacing=(2, 3), coarsen=2)) == (4, 6)


def test_metres_under_a_geographic_crs_are_refused(heights, save):
    with pytest.raises(ValueError, match="not the degrees"):
        tp.read_dem(save(heights, crs="EPSG:4326"))


def test_rotated_grid_is_never_resampled(heights, save):
    path = save(heights, transform=Affine.rotation(20) @ Affine.scale(30, -30))
    with pytest.raises(ValueError, match=r"rotated.*give spacing"):
        tp.read_dem(path)
    assert_array_equal(tp.read_dem(path, spacing=30), heights)


@pytest.mark.parametrize(
    ("declared", "factor", "offset"),
    [
        ({"set": {"scales": 0.5, "offsets": -100}}, 0.5, -100),
        ({"set": {"units": "ft"}}, 0.3048, 0),
        ({"set": {"units": "Feet", "scales": 2, "offsets": 10}}, 0.6096, 3.048),
        ({"crs": "EPSG:26910+6360"}, US_FOOT, 0),
        (FEET | {"crs": "EPSG:2286+5703"}, 1, 0),
    ],
)
def test_declared_scale_offset_and_unit_are_applied(heights, save, declared, factor, offset):
    assert_allclose(tp.read_dem(save(heights, **declared)), heights * factor + offset, rtol=3e-7)


def test_depths_become_negative_heights(heights, tmp_path):
    path = netcdf(tmp_path / "dem.nc", {"depth": (heights, {"positive": "down"})})
    assert_array_equal(tp.read_dem(path), -heights)


@pytest.mark.parametrize("doubt", [FEET, {"set": {"units": "fathoms"}}])
def test_heights_of_doubtful_unit_ask_for_it(heights, save, doubt):
    path = save(heights, **doubt)
    with pytest.raises(ValueError, match="give z_unit"):
        tp.read_dem(path)
    assert_array_equal(tp.read_dem(path, z_unit="M"), heights)
    assert_array_equal(tp.read_dem(path, z_unit=2), 2 * heights)


@pytest.mark.parametrize(
    ("void", "dtype", "declared"),
    [
        (-3.4028235e38, "float32", -3.4028234663852886e38),
        (-3.4e38, "float32", -3.4028234663852886e38),
        (-1.7e308, "float64", None),
        (np.inf, "float32", None),
        (32767, "int16", 32767),
        (32767, "int16", None),
        (0, "int16", 0),
        (-32768, "int16", None),
        (-32768, "float32", -9999),
        (-9999, "float32", None),
        (65535, "uint16", None),
    ],
)
def test_voids_are_nan(heights, save, void, dtype, declared):
    stored = heights.astype(dtype)
    expected = stored.astype(np.float32)
    for voids in (np.s_[:5, :7], np.s_[20, 30], np.s_[-1]):
        stored[voids], expected[voids] = void, np.nan
    assert_array_equal(tp.read_dem(save(stored, nodata=declared)), expected)


def test_minus_9999_is_real_in_a_trench_and_a_void_on_an_abyssal_plain(heights, save):
    trench, plain = heights - heights[9, 9] - 9999, heights - 6000
    plain[9, 9] = -9999
    assert_array_equal(tp.read_dem(save(trench)), trench)
    assert (
        tp.read_dem(save(trench), bounds=(500280, 4999700, 500290, 4999720), bounds_crs=32633)
        == -9999
    )
    assert np.argwhere(np.isnan(tp.read_dem(save(plain)).values)).tolist() == [[9, 9]]


def test_zeros_are_kept_unless_named(heights, save):
    heights[:10], heights[-1] = 0, -1
    path = save(heights, nodata=-1)
    assert tp.read_dem(path).isnull().sum() == 50
    assert tp.read_dem(path, nodata=0).isnull().sum() == 550


@pytest.mark.parametrize(
    ("encoding", "colour", "height"),
    [("terrarium", (137, 219, 68), 2523.265625), ("Terrain-RGB", (1, 150, 136), 407.2)],
)
@pytest.mark.parametrize("mode", ["RGBA", "P"])
def test_colours_decode_to_heights(tmp_path, encoding, colour, height, mode):
    image = Image.new("RGBA", (4, 3), colour)
    image.putpixel((1, 0), (0, 0, 0, 0))
    (image.quantize() if mode == "P" else image).save(path := tmp_path / "tile.png")
    with pytest.raises(ValueError, match=r"colour image.*encoding"):
        tp.read_dem(path, spacing=30)
    with pytest.raises(ValueError, match="give spacing"):
        tp.read_dem(path, encoding=encoding)
    dem = tp.read_dem(path, encoding=encoding, spacing=30)
    assert_allclose(dem[0, :2], [height, np.nan], rtol=1e-7)


def test_every_level_of_a_heightmap_is_a_height(tmp_path):
    levels = np.array([[0, 65535, 9], [32767, 9999, 1], [2, 3, 4]], "<u2")
    Image.fromarray(levels).save(tmp_path / "map.png")
    levels.tofile(tmp_path / "map.r16")
    for name in ("map.png", "map.r16"):
        assert_array_equal(tp.read_dem(tmp_path / name, spacing=1, z_unit=0.5), levels / 2)


def test_one_of_several_grids_is_chosen_by_layer(heights, save, tmp_path):
    bands = save(np.stack([heights, heights + 1]))
    variables = netcdf(tmp_path / "two.nc", {"bed": (heights, {}), "ice": (heights + 1, {})})
    for path, layer in ((bands, 2), (variables, "ice")):
        with pytest.raises(ValueError, match="with layer"):
            tp.read_dem(path)
        assert_array_equal(tp.read_dem(path, layer=layer), heights + 1)


@pytest.mark.parametrize("name", ["dem.tif", "dem.asc", "dem.bil", "dem.png", "dem.nc", "dem.npy"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
def test_file_cut_short_is_refused(heights, save, tmp_path, name, kept):
    path = tmp_path / name
    if name == "dem.nc":
        netcdf(path, {"z": (heights, {})})
    elif name == "dem.npy":
        np.save(path, heights)
    else:
        save(heights.astype(np.uint16), name)
    content = path.read_bytes()
    path.write_bytes(content[: int(kept * len(content))])
    with pytest.raises(OSError, match=f"{name} is (empty|cut short).*source"):
        tp.read_dem(path, spacing=30)


@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("layout", [{"blockysize": 16}, {"tiled": True, "blockxsize": 16}])
@pytest.mark.parametrize("bands", [1, 2])
def test_geotiff_of_any_layout_is_read_whole_or_refused(heights, save, order, layout, bands):
    heights = np.tile(heights, (2, 2))[:64, :64]
    heights[16:32] = np.nan  # blocks that a sparse file leaves out
    stored = np.stack([np.nan_to_num(heights, nan=-5)] * bands)
    profile = {"blockysize": 16, "nodata": -5, "sparse_ok": True, "endianness": order} | layout
    path = save(stored, **profile)
    assert_array_equal(tp.read_dem(path, layer=bands), heights)
    assert_array_equal(tp.read_dem(path, layer=bands, coarsen=5), heights[::5, ::5])
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(OSError, match="cut short"):
        tp.read_dem(path, layer=bands)


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        ("absent.tif", {}, FileNotFoundError, "no file matches absent.tif"),
        ("notes.txt", {}, OSError, "not a raster"),
        (".", {}, ValueError, "is a folder"),
        ([], {}, ValueError, "source: give a path"),
        ("sample:jackboro", {}, ValueError, "did you mean 'sample:jacksboro'"),
        ("dem.tif", {"encoding": "terrarium"}, ValueError, "leave out encoding"),
        ("dem.tif", {"crs": "mars"}, ValueError, "no known CRS"),
        ("dem.tif", {"z_unit": "cubits"}, ValueError, "z_unit: 'cubits'"),
        ("dem.tif", {"coarsen": 0}, ValueError, "coarsen"),
        ("dem.tif", {"spacing": -1}, ValueError, "spacing"),
        ("dem.tif", {"bounds": (1, 2, 3)}, ValueError, "four numbers"),
        ("dem.tif", {"bounds": (1, 5, 3, 4)}, ValueError, "encloses nothing"),
        ("dem.tif", {"bounds": (1, 2, 3, 4)}, ValueError, "miss the source"),
        ("dem.tif", {"bounds": (5e5, 4e6, 6e5, 5e6)}, ValueError, "give bounds_crs"),
    ],
)
def test_bad_input_names_the_way_out(heights, save, monkeypatch, source, options, error, message):
    monkeypatch.chdir(save(heights).parent)
    with open("notes.txt", "w") as file:  # noqa: PTH123
        file.write("The survey was in May.\n")
    with pytest.raises(error, match=message):
        tp.read_dem(source, **options)


def test_url_reads_as_the_file_and_its_signature_stays_private(heights, save, server):
    local = tp.read_dem(save(heights))
    xr.testing.assert_identical(tp.read_dem(f"{server.url}/dem.tif?key=hush"), local)
    with pytest.raises(OSError, match=r"absent\.tif.*404") as refusal:
        tp.read_dem(f"{server.url}/absent.tif?key=hush")
    assert "hush" not in str(refusal.value)


def test_vrt_into_a_bucket_asks_for_no_credentials(heights, save, server, tmp_path, monkeypatch):
    """The bucket and the metadata service are both this test's server."""
    settings = {
        "AWS_S3_ENDPOINT": server.url.removeprefix("http://"),
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "FALSE",
        "CPL_AWS_EC2_API_ROOT_URL": server.url,
        "CPL_AWS_AUTODETECT_EC2": "NO",
        "CPL_AWS_CREDENTIALS_FILE": str(tmp_path / "none"),
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
    }
    for key, value in settings.items():
        monkeypatch.setenv(key, value)
    rasterio.shutil.copy(save(heights), vrt := tmp_path / "dem.vrt", driver="VRT")
    vrt.write_text(vrt.read_text().replace('"1">dem.tif', '"0">/vsis3/bucket/dem.tif'))
    assert_array_equal(tp.read_dem(vrt), heights)
    assert server.requests
    for path, headers in server.requests:
        assert path.startswith("/bucket/")
        assert "Authorization" not in headers


def test_source_files_include_headers_and_the_tiles_of_a_vrt(heights, save, tmp_path):
    rasterio.shutil.copy(
        save(heights, "raw.bil", driver="EHdr"), tmp_path / "all.vrt", driver="VRT"
    )
    files = source_files(DemOptions.parse({"source": tmp_path / "all.vrt"}))
    assert {file.name for file in files} >= {"all.vrt", "raw.bil", "raw.hdr", "raw.prj"}


def test_sample_is_in_tennessee_and_loads_neither_matplotlib_nor_gdal():
    dem = pickle.loads(pickle.dumps(tp.read_dem("sample:jacksboro")))
    assert_allclose((dem.y.mean(), dem.x.mean()), (36.59, -84.25), atol=0.01)
    assert_allclose(tp.ground_spacing(dem), (92.5, 74.6), atol=0.1)
    code = (
        "import sys, terrain_pipeline as tp; tp.read_dem('sample:jacksboro'); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "rasterio"} & set(modules)
