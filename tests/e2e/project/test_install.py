"""The installed prefix, the .deb, and other projects that depend on the libraries."""

import re
import shutil
from pathlib import Path

import pytest
from harness import BUILD, PROGRAMS, ROOT, perfloom, run, tool
from installing import as_its_user, code_blocks, library_folder, make, plain_build_only
from profiles import rows

pytestmark = plain_build_only
GUIDE = "add-to-your-jit.md"


def write_guide_project():
    Path("tiny.c").write_text(*code_blocks(GUIDE, "c"))
    start = "cmake_minimum_required(VERSION 3.21)\nproject(user C)\n"
    Path("CMakeLists.txt").write_text(start + code_blocks(GUIDE, "cmake")[0])


def check_recording_of_tiny():
    top = rows()[0]
    assert (top["symbol"], top["lines"][0]["line"]) == ("count_down", 2)
    assert top["callers"][0]["symbol"] == "main"


def do_the_main_jobs(prefix):
    tool("pkg-config"), tool("man")
    write_guide_project()
    output = as_its_user(prefix, code_blocks(GUIDE, "sh")[0]).stdout
    assert "loop.tiny:2" in output and output.endswith("No findings.\n")
    assert "packed too closely" not in output
    check_recording_of_tiny()
    assert (library_folder(prefix) / "libperfloom-jvm.so").exists() == (
        BUILD / "libperfloom-jvm.so"
    ).exists()
    Path("loop.c").write_text("int main(void) { for (volatile int i = 0; i < 1 << 26; i++); }")
    script = """
        perfloom report --format html -o page.html
        cc -O2 -g loop.c -o loop
        perfloom record -b -F 500 -o branches.data -- ./loop
        perfloom-profgen -binary loop -perfdata branches.data -format text -o loop.prof
        perfloom trace -o trace.data -- true
        perfloom trace --values -o values.data -- echo recorded > /dev/null
        perfloom replay -i values.data > replayed
        perfloom record -b --exact -o exact.data -- ./loop
        perfloom report -i exact.data --format lcov -o loop.info
        perfloom report --format firefox -o firefox.json.gz
        perfloom top --iterations 1 -d 200ms -- sh -c 'while :; do :; done' > table
        man perfloom_jit_load perfloom-report perfloom-top perfloom-replay perfloom-debug
    """
    manual = as_its_user(prefix, script).stdout
    assert "struct perfloom_jit_function {" in manual and "--children" in manual
    assert "count_down" in Path("page.html").read_text()
    assert Path("replayed").read_text() == "recorded\n" and "%" in Path("table").read_text()
    assert "loop.c\n" in Path("loop.info").read_text()
    scripts = (prefix / "share/perfloom").rglob("*.py")
    ours = (*(ROOT / "gdb").rglob("*.py"), *(ROOT / "lldb").rglob("*.py"))
    assert {path.name for path in scripts} == {path.name for path in ours}
    assert re.match(r"main:[1-9]", Path("loop.prof").read_text())
    assert "_exit" in perfloom("history", "-i", "trace.data").stdout.lower()


def test_an_installed_prefix_does_the_main_jobs(prefix):
    do_the_main_jobs(prefix)
    texts = [*library_folder(prefix).glob("pkgconfig/*"), *prefix.glob("lib*/**/*.cmake")]
    for path in texts:
        fixed = rf"(?<![\w}}])({ROOT}|{BUILD})\b|first place|/usr/lib/"
        assert not re.search(fixed, path.read_text()), path
    for path in (prefix / "bin/perfloom", library_folder(prefix) / "libperfloom-object.so"):
        assert set(re.findall(r"R(?:UN)?PATH +(\S+)", run("objdump", "-p", path).stdout)) <= {
            "$ORIGIN"
        }


def test_java_gets_the_installed_agent(prefix):
    shutil.copy(PROGRAMS / "profile/Hot.java", ".")
    as_its_user(prefix, f"perfloom record -- {tool('java')} Hot.java")
    crunch = next(row for row in rows() if "Hot.crunch" in (row["symbol"] or ""))
    assert crunch["lines"]  # which the JVM's own map lacks


def test_the_guide_works_with_stock_perf(prefix):
    tool("perf"), tool("pkg-config")
    write_guide_project()
    link, stock = code_blocks(GUIDE, "sh")
    stock = stock.replace("perf record", "perf record --no-bpf-event")  # saves a second's wait
    assert "[.] count_down" in as_its_user(prefix, f"{link.splitlines()[0]}\n{stock}").stdout


def test_the_installed_lldb_commands_find_their_program(prefix):
    find = "script from perfloom_lldb import host; print(host.find_program())"
    load = f"command script import {prefix}/share/perfloom/perfloom.py"
    script = f"PATH=/usr/bin {tool('lldb-22')} -x -b -o '{load}' -o '{find}' -o 'help perfcount'"
    assert f"\n{prefix}/bin/perfloom\n" in as_its_user(prefix, script).stdout


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_debug_loads_the_installed_scripts(prefix, debugger):
    tool("gdb"), tool("lldb-22")
    ask = {"gdb": "python print(can_go_back.__code__)", "lldb": "script print(perfloom.__file__)"}
    script = f"perfloom debug --debugger {debugger} --batch -x '{ask[debugger]}' -- true"
    assert f"{prefix}/share/perfloom/perfloom" in as_its_user(prefix, script).stdout


def test_the_deb_does_the_main_jobs_and_names_what_it_needs():
    tool("dpkg-shlibdeps"), tool("file")
    make("deb", f"DEB_FOLDER={Path.cwd()}")
    [deb] = Path().glob("perfloom_*.deb")
    shutil.rmtree("_CPack_Packages")
    run("dpkg-deb", "--raw-extract", deb, "root")
    prefix = Path("root/usr").resolve()
    do_the_main_jobs(prefix)

    depends = run("dpkg-deb", "--field", deb, "Depends").stdout
    binaries = [prefix / "bin/perfloom", *library_folder(prefix).glob("*.so")]
    needed = set(
        re.findall(r"NEEDED +(lib(?!perfloom)\S+)", run("objdump", "-p", *binaries).stdout)
    )
    owners = run("dpkg-query", "--search", *(f"*/x86_64-linux-gnu/{n}" for n in needed)).stdout
    assert {item.split()[0] for item in depends.split(",")} == set(
        re.findall(r"^([^:]+):", owners, re.MULTILINE)
    )
    assert "libperfloom-jit 1 perfloom (>= " in Path("root/DEBIAN/shlibs").read_text()
    assert "ldconfig" in Path("root/DEBIAN/postinst").read_text()
    assert (prefix / "share/zsh/vendor-completions/_perfloom").exists()
    for entry in run("dpkg-deb", "--contents", deb).stdout.splitlines():
        assert re.match(r"(.rw.r-.r-.|lrwxrwxrwx) root/root .* \./usr/", entry), entry


def test_other_projects_link_each_library(prefix):
    tool("pkg-config")
    write_guide_project()
    shutil.copy(PROGRAMS / "jit_library/from_cpp.cpp", ".")
    Path("object.c").write_text(
        "#include <perfloom/object.h>\n"
        "int main(void) { struct perfloom_object *o; return perfloom_object_load(0, 0, &o, 0); }"
    )
    with open("CMakeLists.txt", "a") as project:
        project.write("""
            foreach(kind object object-static jit)
                add_executable(${kind} object.c)
                target_link_libraries(${kind} perfloom::${kind})
            endforeach()
            set_property(TARGET jit PROPERTY SOURCES tiny.c)""")
    script = """
        cmake -S . -B b -G Ninja && cmake --build b
        b/object && b/object-static
        cc object.c $(pkg-config --cflags --libs perfloom-object) && ./a.out
        cc -static object.c $(pkg-config --static --cflags --libs perfloom-object) && ./a.out
        c++ from_cpp.cpp $(pkg-config --cflags --libs perfloom-jit) && ./a.out
        perfloom record --call-graph dwarf -- b/tiny
    """
    as_its_user(prefix, script)
    check_recording_of_tiny()
    assert b"from C++" in next(Path().glob("jit-*.dump")).read_bytes()
    needs = run("objdump", "-p", library_folder(prefix) / "libperfloom-jit.so").stdout
    assert re.findall(r"NEEDED +(lib\S+)", needs) == ["libc.so.6"]


def test_fetching_the_source_needs_no_other_library():
    # The working tree, which may be ahead of any commit.
    Path("source").mkdir()
    git = (tool("git"), "--git-dir=source/.git", f"--work-tree={ROOT}")
    run(tool("git"), "init", "-q", "-b", "main", "source")
    run(*git, "add", *(ROOT / name for name in ("CMakeLists.txt", "cmake", "include", "src")))
    run(*git, "-c", "user.name=test", "-c", "user.email=", "commit", "-qm", "A copy")
    write_guide_project()
    # Every search for a library, a header or a package looks in an empty folder.
    blind = [
        f"-DCMAKE_FIND_ROOT_PATH_MODE_{what}=ONLY" for what in ("LIBRARY", "INCLUDE", "PACKAGE")
    ]
    blind.append(f"-DCMAKE_FIND_ROOT_PATH={Path.cwd()}/nothing")
    url = Path("source").resolve().as_uri()
    run("cmake", "-S", ".", "-B", "b", "-G", "Ninja", f"-DPERFLOOM_URL={url}", *blind)
    run("cmake", "--build", "b", "--target", "tiny")
    headers = run("ninja", "-C", "b", "-t", "deps").stdout
    assert "errno.h" in headers and not re.search(r"libelf|libdw|Zydis|zstd|zlib|jansson", headers)
    assert "CMAKE_BUILD_TYPE:STRING=\n" in Path("b/CMakeCache.txt").read_text()
    perfloom("record", "--call-graph", "dwarf", "--", "b/tiny")
    check_recording_of_tiny()


def test_another_processor_gets_the_library_alone():
    cross = ["-S", ROOT, "-B", "b", "-G", "Ninja", "-DCMAKE_SYSTEM_NAME=Linux"]
    cross += ["-DCMAKE_SYSTEM_PROCESSOR=riscv64", "-DCMAKE_BUILD_TYPE=None"]
    # Only the processor's name counts, so the cross compiler that the tests have will do.
    cross.append(f"-DCMAKE_C_COMPILER={tool('aarch64-linux-gnu-gcc')}")
    assert "-DPERFLOOM_PROGRAM=OFF" in run("cmake", *cross, status=1).stderr
    run("cmake", *cross, "-DPERFLOOM_PROGRAM=OFF")
    run("cmake", "--build", "b")
    run("cmake", "--install", "b", "--prefix", "there")
    folder = library_folder(Path("there"))
    assert "AArch64" in run("readelf", "-h", folder / "libperfloom-jit.so").stdout
    assert (folder / "cmake/perfloom/perfloomConfig.cmake").exists()
