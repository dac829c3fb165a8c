"""The HTML page, and speedscope, driven in Chromium."""

import base64
import json
import re
import time
from pathlib import Path

import pytest
from browser import prefer_theme, set_window, start_chromium
from harness import BUILD, perfloom
from made_up import HOSTILE, KERNEL, Function, Recording, hostile_recording, recording_of, shown
from viewers import speedscope

ENTER, ESCAPE, TAB = "\ue007", "\ue00c", "\ue004"
LEFT, UP, RIGHT, DOWN = "\ue012", "\ue013", "\ue014", "\ue015"


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, *command):
        perfloom(*(command or ["report"]), "--format", "html", "-o", "page.html")
        self.driver.get(Path("page.html").resolve().as_uri())

    def evaluate(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.driver.execute_script(script, selector)

    def texts(self, selector):
        return self.evaluate(selector, "e.textContent")

    def text(self, selector):
        [text] = self.texts(selector)
        return text

    def cells(self, selector):
        return self.evaluate(f"{selector} tbody tr", "[...e.cells].map(c => c.textContent)")

    def names(self, selector):
        return self.evaluate(f"{selector} .name-tag", "e.textContent.slice(1)")

    def frames(self):
        """Each row of the graph, as names and percentages of its width."""
        whole = self.evaluate("#frames", "e.clientWidth")[0]
        rows = {}
        boxes = self.evaluate("#frames .frame", "[e.ariaLevel, e.textContent, e.offsetWidth]")
        for level, name, width in boxes:
            rows.setdefault(int(level), []).append((name, round(100 * width / whole)))
        return [rows[level] for level in sorted(rows)]

    def click(self, selector, text=""):
        found = self.driver.find_elements("css selector", selector)
        found[next(i for i, own in enumerate(self.texts(selector)) if text in own)].click()

    def press(self, keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver).send_keys(keys).perform()

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    with start_chromium(tmp_path_factory.mktemp("chromium")) as started:
        yield started


@pytest.fixture
def page(driver):
    driver.get_log("browser")
    yield Page(driver)
    assert driver.get_log("browser") == []


@pytest.fixture
def small(page):
    Path("parse.c").write_text("void parse(long n) {\n  while (--n);\n}\n" + "\n" * 9 + "secret\n")
    recording = Recording()
    recording.thread("worker", 101)
    parse = recording.compile("parse", file=Path("parse.c").resolve(), lines={0: 1, 4: 2, 9: 3})
    recording.sample(["main", "load", parse + 4], 30)
    recording.sample(["main", "load", parse + 9], 10)
    recording.sample(["main", "load", "read"], 20)
    recording.sample(["main", "draw", "draw"], 25)
    recording.sample(["main", "draw", parse + 4], 15, tid=101)
    recording.write()
    page.open()
    return page


def test_the_page_needs_nothing_else(small):
    assert small.driver.execute_script("return performance.getEntriesByType('resource')") == []
    source = Path("page.html").read_text()
    assert "default-src 'none'" in source
    assert not re.search(r'(src|href)="(?!data:)', source)
    assert "secret" not in source


def test_zoom(small):
    whole = [
        [("All samples", 100)],
        [("main", 100)],
        [("load", 60), ("draw", 40)],
        [("parse", 40), ("read", 20), ("draw", 25), ("parse", 15)],
    ]
    assert small.frames() == whole
    small.click("#frames .frame", "load")
    assert small.frames()[2:] == [[("load", 100)], [("parse", 67), ("read", 33)]]
    assert "60.0% (15.0 ms, 60 samples)" in small.text("#status")
    small.click("#reset")
    assert small.frames() == whole


def test_inverted_and_by_thread(small):
    small.click("#views button", "Inverted")
    assert small.frames()[1:3] == [
        [("parse", 55), ("draw", 25), ("read", 20)],
        [("load", 40), ("draw", 15), ("draw", 25), ("load", 20)],
    ]
    small.click("#views button", "By thread")
    threads = [("main (process 100, thread 100)", 85), ("worker (process 100, thread 101)", 15)]
    assert small.frames()[1] == threads


def test_search(small):
    small.press("/DRAW")
    assert small.texts("#frames .matched") == ["draw", "draw"]
    assert small.text("#matches") == "1 function, in 40.0% of the stacks"
    small.press(f"{ESCAPE}/^(read|parse)$/")
    assert small.names("#functions") == ["parse", "read"]
    assert small.text("#matches") == "2 functions, in 75.0% of the stacks"
    small.press(f"{ESCAPE}/(/")
    assert small.text("#matches") == "Not a regular expression"
    small.press(ESCAPE)
    assert small.texts("#frames .matched") == [] and len(small.names("#functions")) == 5


def test_the_table_sorts_and_shows_callers_and_callees(small):
    assert small.cells("#functions")[1] == ["25.0%", "40.0%", "25", "Jdraw", "[jit]"]
    small.click("#functions th button", "Total")
    assert small.names("#functions") == ["main", "load", "parse", "draw", "read"]
    small.click("#functions th button", "Function")
    small.click("#functions th button", "Function")
    assert small.names("#functions") == ["read", "parse", "main", "load", "draw"]
    small.click("#functions tbody tr", "parse")
    assert small.texts(".callers button") == ["Jload40.0%", "Jdraw15.0%"]
    small.click(".callers button", "draw")
    assert small.texts(".callees button") == ["Jdraw25.0%", "Jparse15.0%"]


def test_source_and_disassembly(small):
    small.click("#frames .frame", "parse")
    assert small.cells("#listing")[1:4] == [
        ["", "", "", "1", "void parse(long n) {"],
        ["81.8%", "45", "", "2", "  while (--n);"],
        ["18.2%", "10", "", "3", "}"],
    ]
    small.click("#code-views button", "Disassembly")
    assert ["81.8%", "45", "", "4", "dec    %rdi"] in small.cells("#listing")
    small.click("#listing button", "4 ↑")
    assert "dec" in small.text("#listing tr:focus")


def test_without_the_source_file_the_disassembly_comes_first(small):
    Path("parse.c").unlink()
    small.open()
    assert "dec    %rdi" in small.text("#listing")
    small.click("#code-views button", "Source")
    assert ["81.8%", "45", "", "2", ""] in small.cells("#listing")


def test_a_long_trunk_is_scrolled_past_even_beside_a_helper_thread(page):
    trunk = ";".join(f"start{i}" for i in range(40))
    recording_of({f"{trunk};left": 35, f"{trunk};right": 35, "collector": 30})
    page.open()
    assert page.text("#current-frame") == "start39"


def test_the_keyboard_is_enough(small):
    small.press(TAB * 8)
    assert small.evaluate("#flame:focus", "e.id") == ["flame"]
    small.press(DOWN + DOWN + RIGHT + ENTER)
    assert small.frames()[2] == [("draw", 100)] and small.text("#heading h2") == "Jdraw"
    small.press(ESCAPE + "2")
    assert small.frames()[1][0] == ("parse", 55)
    small.press("f" + DOWN)
    assert small.text("#heading h2") == "Jread"
    small.press(f"/pars{ENTER}d")
    assert "%rdi" in small.text("#listing")
    small.press("e")
    assert small.evaluate("#functions", "e.offsetHeight") == [0]
    small.press("?")
    assert "Zoom in" in small.text(":popover-open")


def test_light_and_dark(small):
    def is_dark():
        [colour] = small.evaluate("body", "getComputedStyle(e).backgroundColor")
        return max(map(int, re.findall(r"\d+", colour))) < 60

    prefer_theme(small.driver, "dark")
    assert is_dark()
    prefer_theme(small.driver, "light")
    assert not is_dark()
    small.press("t")
    assert is_dark()


def test_a_narrow_window_does_not_scroll_sideways(small):
    set_window(small.driver, 480, 800)
    try:
        small.wait_until(lambda: small.frames()[2] == [("load", 60), ("draw", 40)])
        assert small.evaluate("html", "e.scrollWidth - e.clientWidth") == [0]
    finally:
        set_window(small.driver, 1440, 900)


def test_a_real_jit_and_its_kinds_of_frame(page):
    perfloom("record", "-g", "--", BUILD / "example-jit", "--seconds", "0.3")
    recording = Recording("kernel.data")
    recording.sample(["caller", Function(KERNEL)], 200)
    recording.write()
    page.open("report", "-i", "perf.data", "-i", "kernel.data")
    pattern = "(s => [s.boxShadow != 'none', s.backgroundImage != 'none', s.borderTopStyle])"
    looks = [
        tuple(page.evaluate(f"#frames {kind}", f"{pattern}(getComputedStyle(e))")[0])
        for kind in (".native:not(.inlined)", ".jit:not(.inlined)", ".jit.inlined", ".kernel")
    ]
    assert len(set(looks)) == 4
    assert "have no name" in page.text("#notes")
    page.press(f"/scramble{ENTER}")
    assert page.texts("#version option") == ["Inlined in checksum"]
    sampled = [cells[3:] for cells in page.cells("#listing") if cells[1]]
    assert sampled == [["7", "    square(x + 17) % 251"]]


def test_events_versions_and_branches(page):
    recording = Recording(events=["cpu-clock", "page-faults"])
    first = recording.compile("loop")
    lap = (first + 7, first + 4)
    recording.sample([first + 4], 3, branches=[lap, lap, (first + 10, first)])
    recording.sample([recording.compile("loop", b"\xf4", at=first)], 2)
    recording.sample(["touch"], 4, event="page-faults", period=5)
    recording.write()
    page.open()
    assert "taken 50.0% (3 of 6)" in page.text("#listing")
    page.click("#version option", "Version 2 of 2")
    assert page.cells("#listing") == [["100.0%", "2", "", "0", "hlt    "]]
    page.click("#event option", "page-faults")
    assert page.text("#totals") == "4 samples of page-faults · 20 events"
    assert page.names("#functions") == ["touch"]


def test_hostile_names_stay_text(page):
    hostile_recording()
    page.open()
    for name in map(shown, HOSTILE):
        page.driver.execute_script(
            "[...document.querySelectorAll('#functions tr')].find(e => e.title == arguments[0])"
            ".click()",
            name,
        )
        assert page.text("#heading h2") == f"J{name}"
    assert shown(HOSTILE[-1]) in page.text("#listing")
    assert shown(b"<b>;\x1b[1m\xff'\".c") in page.text("#listing")
    page.press("3")
    assert any(name.startswith("</script><img") for name, _ in page.frames()[1])
    assert page.text("main").replace("\n", "").isprintable()
    page.open("diff", "perf.data", "perf.data")
    assert shown(HOSTILE[0]) in page.evaluate("#functions tr", "e.title")
    assert page.texts("img, b") == [] and len(page.texts("script")) == 2
    assert "owned" not in page.driver.title


def test_many_narrow_frames_can_all_be_reached(page):
    recording_of({f"main;f{i}": 1 for i in range(3000)})
    page.open()
    assert len(page.texts("#frames .frame")) < 20 and len(page.cells("#functions")) < 300
    page.click("#frames .group")
    assert len(page.frames()[3]) == 200
    page.press(DOWN + RIGHT + ENTER)
    assert page.frames()[3] == [("f1", 100)]
    page.press(f"/f2999{ENTER}")
    assert "perfloom annotate" in page.text("#listing")


def test_a_deep_stack_is_drawn_as_it_is_scrolled(page):
    recording_of({";".join(["a", *["down"] * 400, "bottom"]): 1, "b": 1})
    page.open()
    assert len(page.frames()) < 200

    def scroll():
        page.evaluate("#flame", "e.scrollTop = e.scrollHeight")
        return "bottom" in page.text("#frames")

    page.wait_until(scroll)


def test_a_page_without_samples_says_so(page):
    recording_of({"main": 1})
    page.open("report", "--pid=7")
    assert "no samples" in page.text("body > .empty")
    assert "the filters let none" in page.text("#notes")


def test_the_differential_flame_graph(page):
    steady = {"main;a": 1000, "main;b": 1010, "main;c": 1020}
    recording_of({**steady, "main;slow": 2000, "main;gone": 1500}, "old.data")
    recording_of({**steady, "main;slow": 3500}, "new.data", base=0x5000000000, pid=200)
    page.open("diff", "old.data", "new.data")
    assert page.texts("#frames .up") == ["▲ +75% slow"]
    assert page.texts("#frames .down") == ["▼ gone gone"]
    assert page.texts("#frames .level") == ["main", "c", "b", "a"]
    assert page.cells("#functions")[0] == ["▲ +75%", "500 ms", "875 ms", "Jslow", "[jit]"]
    assert "1 slower, 1 faster" in page.text("#summary")
    page.click("#views button", "Inverted")
    assert page.texts("#frames .up") == ["▲ +75% slow", "▲ +75% main"]


@pytest.mark.parametrize(
    ("form", "name", "whole", "each"),
    [("folded", "stacks.txt", "360", "40"), ("pprof", "profile.pb.gz", "90.00ms", "10.00ms")],
)
def test_speedscope_reads_the_exports(driver, form, name, whole, each):
    viewer = speedscope()
    hostile_recording(count=40)
    perfloom("report", "--format", form, "-o", name)
    content = base64.b64encode(Path(name).read_bytes()).decode()
    loader = Path("load.js").resolve()
    loader.write_text(f"speedscope.loadFileFromBase64({json.dumps(name)}, '{content}')")
    page = Page(driver)
    try:
        driver.get(f"{viewer.as_uri()}#localProfilePath={loader}&view=sandwich")
        page.wait_until(lambda: "__proto__" in page.text("body"))
        [text] = page.evaluate("body", "e.innerText")
    finally:
        driver.get("about:blank")
    totals = {name: total for total, name in re.findall(r"(\S+) \(.*\n\t.*\n\t(.*)", text)}
    assert totals["main"] == whole
    assert totals["__proto__"] == totals[shown(HOSTILE[0])] == each
