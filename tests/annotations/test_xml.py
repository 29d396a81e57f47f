import math
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import napari_slide2pixel as s2p
from napari_slide2pixel.annotations.frames import Placement
from napari_slide2pixel.slides.scan import Stage
from tests import making


def square(x, y, side):
    return [(x, y), (x + side, y), (x + side, y + side), (x, y + side)]


def asap(*shapes, kind="Polygon"):
    parts = []
    for group, points in shapes:
        listed = [f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>' for n, (x, y) in enumerate(points)]
        inside = "".join(listed[1::2] + listed[::2])
        parts.append(
            f'<Annotation Type="{kind}" PartOfGroup="{group}"><Coordinates>{inside}</Coordinates>'
            "</Annotation>"
        )
    return f"<ASAP_Annotations><Annotations>{''.join(parts)}</Annotations></ASAP_Annotations>"


def layer(*regions, name="", kind=4):
    inside = "".join(
        f'<Region Type="{shape}" NegativeROA="{negative}"><Vertices>'
        + "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        + "</Vertices></Region>"
        for shape, negative, points in regions
    )
    start = f'<Annotation Name="{name}" Type="{kind}" LineColor="255">'
    return f"{start}<Regions>{inside}</Regions></Annotation>"


def read(tmp_path, text, slide=None, encoding="utf-8"):
    (tmp_path / "a.XML").write_text(text, encoding)
    return s2p.read_annotations(tmp_path / "a.XML", slide)


def areas(annotations):
    return {
        name: sum(r.geometry.area for r in annotations.regions if r.class_name == name)
        for name in annotations.classes
    }


@pytest.mark.parametrize(
    ("outer", "inner", "expected"),
    [
        ("_0", "_2", {"Tumor": 96}),
        ("_1", "_0", {"Tumor": 116}),
        ("Tumor", "Exclusion", {"Tumor": 96}),
        ("metastases", "normal", {"metastases": 96}),
        ("Metastasis", "Negative", {"Metastasis": 96}),
        ("necrosis", "normal", {"necrosis": 100, "normal": 16}),
    ],
)
def test_asap_exclusions_cut_even_where_they_reach_outside(tmp_path, outer, inner, expected):
    text = asap((inner, square(8, 8, 4)), (outer, square(0, 0, 10)))
    assert areas(read(tmp_path, text)) == expected


def declared(encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>'


@pytest.mark.parametrize(
    ("start", "encoding", "name"),
    [
        ("", "utf-8", "Nécrose"),
        ("\n", "utf-8-sig", "Nécrose"),
        ("", "utf-16", "坏死"),
        (declared("windows-1252"), "cp1252", "Nécrose"),
        (declared("windows-1251"), "cp1251", "Некроз"),
        (declared("ISO-8859-2"), "iso8859-2", "Ložisko"),
    ],
)
def test_accents_and_decimal_commas(tmp_path, start, encoding, name):
    text = start + asap((name, [(0, 0), ("2,5", 0), ("2,5", 2), (0, 2)]))
    assert areas(read(tmp_path, text, encoding=encoding)) == {name: 5}


@pytest.mark.parametrize("start", ["", declared("GBK"), declared("UTF-16"), declared("none")])
def test_an_encoding_that_cannot_be_read_is_named_as_the_cause(tmp_path, start):
    with pytest.raises(s2p.Slide2PixelError, match=r"encoding.*Save it as UTF-8"):
        read(tmp_path, start + asap(("坏死", square(0, 0, 9))), encoding="gbk")


def test_asap_dots_have_no_area(tmp_path):
    annotations = read(tmp_path, asap(("a", square(0, 0, 9)), kind="PointSet"))
    assert (len(annotations), annotations.classes) == (1, [])


def test_imagescope_shapes(tmp_path):
    outline = (0, 0, square(0, 0, 10))
    layers = [
        layer(outline, (1, 1, square(8, 8, 4)), (4, 0, [(0, 0), (50, 50)]), name="Necrosis"),
        layer((2, 0, [(40, 20), (0, 0)])),
        layer(outline, name="Result", kind=3),
    ]
    annotations = read(tmp_path, f"<Annotations>{''.join(layers)}</Annotations>")
    assert areas(annotations) == pytest.approx({"Necrosis": 96, "Layer 2": math.pi * 200}, 1e-4)
    assert (len(annotations), annotations.regions[0].colour) == (3, (255, 0, 0))


def read_layers(tmp_path, *layers):
    return read(tmp_path, f"<Annotations>{''.join(layers)}</Annotations>")


def test_halo_shapes(tmp_path):
    shapes = layer(
        ("Polygon", 0, [*square(0, 0, 300), (0, 0)]),
        ("Rectangle", 1, [(100, 100), (200, 200)]),
        ("Polygon", 0, square(140, 140, 10)),  # an island in the exclusion
        ("Rectangle", 0, [(500, 520), (510, 500)]),
        ("Ellipse", 0, [(600, 600), (640, 620)]),
        ("Ruler", 0, [(0, 0), (900, 900)]),
        ("Pin", 0, [(700, 700)]),
        name="lesion",
    )
    bend = layer(("Polygon", 0, [(0, 0), (100, 0), (100, 100)]), name="margin")
    open_line = bend.replace("NegativeROA", 'HasEndcaps="1" NegativeROA')
    annotations = read_layers(tmp_path, shapes.replace("<Vertex", "<V"), open_line)
    expected = 300**2 - 100**2 + 10**2 + 200 + math.pi * 200
    assert areas(annotations) == pytest.approx({"lesion": expected}, abs=0.1)
    flat = [region.geometry.geom_type for region in annotations.regions if not region.has_area]
    assert flat == ["LineString", "Point", "LineString"]


@pytest.mark.parametrize(
    ("of_layer", "of_region", "name"),
    [
        (("lesion", ""), ("1", ""), "lesion"),
        (("Class", "lesion"), ("Area", "81.0"), "lesion"),
        (("Description", "lesion"), ("1", ""), "lesion"),
        (("Description", "second look"), ("1", "lesion"), "lesion"),
        (("Description", ""), ("1", ""), "Layer 1"),
    ],
)
def test_imagescope_keeps_classes_in_attributes(tmp_path, of_layer, of_region, name):
    text = layer((0, 0, square(0, 0, 9)))
    for tag, (heading, value) in (("<Regions>", of_layer), ("<Vertices>", of_region)):
        attribute = f'<Attributes><Attribute Name="{heading}" Value="{value}"/></Attributes>'
        text = text.replace(tag, attribute + tag)
    assert areas(read_layers(tmp_path, text)) == {name: 81}


def arcs(radius, count):
    """A circle in strokes whose ends lie a few pixels apart."""
    turns = (np.arange(count)[:, None] + np.linspace(0, 0.99, 40)) * 2 * np.pi / count
    return list(1000 + radius * np.stack([np.cos(turns), np.sin(turns)], -1))


@given(st.permutations(range(5)), st.lists(st.sampled_from([1, -1]), min_size=5, max_size=5))
def test_strokes_join_in_any_order_and_direction(tmp_path_factory, order, directions):
    strokes = [(0, 0, arcs(500, 5)[n][::step]) for n, step in zip(order, directions, strict=True)]
    text = layer(*strokes, *[(0, 1, arc) for arc in arcs(200, 3)], name="lesion")
    ring = areas(read_layers(tmp_path_factory.mktemp("strokes"), text))
    assert ring == pytest.approx({"lesion": math.pi * (500**2 - 200**2)}, rel=1e-3)


def test_neighbouring_polygons_are_not_taken_for_strokes(tmp_path):
    text = layer((0, 0, square(0, 0, 100)), (0, 0, square(10, 110, 100)), name="lesion")
    assert [region.geometry.area for region in read_layers(tmp_path, text).regions] == [1e4, 1e4]


NDPA = """<annotations>
<ndpviewstate><title>Focus</title><x>9</x><annotation type="circle" color="#00ff00">
<x>2000000</x><y>-1000000</y><radius>5000</radius></annotation></ndpviewstate>
<ndpviewstate><title/><annotation type="freehand"><closed>1</closed><pointlist>
<point><x>1990000</x><y>-1000000</y></point><point><x>2000000</x><y>-1000000</y></point>
<point><x>2000000</x><y>-995000</y></point></pointlist></annotation></ndpviewstate>
<ndpviewstate><annotation type="linearmeasure">
<x1>2000000</x1><y1>-1000000</y1><x2>2001000</x2><y2>-1000000</y2></annotation></ndpviewstate>
</annotations>"""


def test_ndpa_is_placed_by_its_slide(tmp_path, slide):
    for wrong in (None, slide):
        with pytest.raises(s2p.Slide2PixelError, match="NDPI slide"):
            read(tmp_path, NDPA, wrong)
    slide.stage = Stage((2_000_000, -1_000_000), (500, 500))
    x, y = slide.width / 2, slide.height / 2
    circle, triangle, ruler = (r.geometry for r in read(tmp_path, NDPA, slide).regions)
    assert circle.bounds == pytest.approx((x - 10, y - 10, x + 10, y + 10))
    assert triangle.bounds == pytest.approx((x - 20, y, x, y + 10))
    assert (ruler.length, ruler.area) == pytest.approx((2, 0))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>', "entities"),
        ("<Annotations>" + "<a>" * 100_000, "nested too deeply"),
        ("[" * 100_000, "nested too deeply"),
        ("<svg/>", "starts with <svg>"),
        ("<annotations><version>1.1</version><image/></annotations>", "CVAT.* not a format"),
        (asap(("a", [(0, 0), ("inf", 1), (1, 1)])), "finite"),
    ],
    ids=["entities", "deep XML", "deep JSON", "other XML", "CVAT", "infinite"],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(s2p.Slide2PixelError, match=message):
        read(tmp_path, text)


points = st.lists(st.tuples(st.integers(-9, 9), st.integers(-9, 9)), max_size=9)


@given(points, points)
def test_any_hand_drawn_rings_give_the_same_valid_area_in_both_formats(tmp_path_factory, a, b):
    folder = tmp_path_factory.mktemp("rings")
    first = read(folder, asap(("_0", a), ("_2", b)))
    second = read(folder, f"<Annotations>{layer((0, 0, a), (0, 1, b), name='Tumor')}</Annotations>")
    assert areas(first) == areas(second)
    assert all(region.geometry.is_valid for region in first.regions)
    assert sum(areas(first).values()) <= shapely.MultiPoint(a).convex_hull.area + 1e-9


@given(
    st.sampled_from([asap(("a", square(0, 0, 9))), NDPA]), st.integers(0, 400), st.text(max_size=3)
)
def test_a_mangled_file_is_read_or_gets_a_message(tmp_path_factory, text, place, junk):
    try:
        read(tmp_path_factory.mktemp("mangled"), text[:place] + junk + text[place + 3 :])
    except s2p.Slide2PixelError as error:
        assert "a.XML" in str(error)  # noqa: PT017, as reading it is right too


pairs = st.tuples(*[st.floats(1e-3, 1e3)] * 2)


@given(st.builds(Placement, pairs, pairs), st.builds(Placement, pairs, pairs), pairs)
def test_one_placement_turns_into_another(first, second, point):
    start = shapely.get_coordinates(shapely.Point(point))
    moved = second.after_undoing(first).points(first.points(start))
    assert moved == pytest.approx(second.points(start), abs=1e-5)


@making.needs_shared
def test_real_asap_files_open():
    paths = sorted((making.SHARED / "annotations" / "asap").iterdir())
    assert [len(s2p.read_annotations(path)) for path in paths] == [
        len(ElementTree.parse(path).findall(".//Annotation")) for path in paths
    ]


@making.needs_shared
def test_real_imagescope_outlines_have_their_own_stated_area(tmp_path):
    folder = making.SHARED / "annotations" / "aperio"
    for path in folder.iterdir():
        for region in ElementTree.parse(path).iterfind("Annotation[@Type='4']/Regions/Region"):
            region.set("NegativeROA", "0")
            alone = ElementTree.tostring(region, "unicode")
            text = f"<Annotations><Annotation><Regions>{alone}</Regions></Annotation></Annotations>"
            area = sum(areas(read(tmp_path, text)).values())
            assert area == pytest.approx(float(region.get("Area")), rel=2e-3)
    net = areas(s2p.read_annotations(folder / "NP391-16_PLP_LVC_20x.xml"))
    assert net == pytest.approx({"Layer 1": 172_538_643}, abs=1)
