import math
from xml.etree import ElementTree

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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_accents_and_decimal_commas(tmp_path, encoding):
    text = asap(("Nécrose", [(0, 0), ("2,5", 0), ("2,5", 2), (0, 2)]))
    assert areas(read(tmp_path, text, encoding=encoding)) == {"Nécrose": 5}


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
        (asap(("a", [(0, 0), ("inf", 1), (1, 1)])), "finite"),
    ],
    ids=["entities", "deep XML", "deep JSON", "other XML", "infinite"],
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
