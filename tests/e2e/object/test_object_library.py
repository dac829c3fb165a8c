"""libperfloom-object on objects from real compilers, against llvm-symbolizer."""

import json
import re

import pytest
from harness import BUILD, PROGRAMS, ROOT, SANITIZED, compile_program, run, tool
from llvm_workload import dump_events

DESCRIBE = BUILD / "describe-object"
LINKING = ["-I", ROOT / "include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}"]
LINKING += ["-lperfloom-object", "-lperfloom-jit"]


def build(compiler, *flags):
    return compile_program("llvm/nested.c", "-c", "-O2", *flags, compiler=compiler, output="n.o")


def functions(output):
    return {
        words[0]: words[2:] for words in map(str.split, re.findall("^function (.*)", output, re.M))
    }


def expected_stacks():
    """What describe-object prints for each byte, from the object as lld links it."""
    run(tool("ld.lld-22"), "-o", "linked", "n.o", "-e", "visible", "--defsym=elsewhere=visible")
    symbols = re.findall(
        r"(\w+) (\w+) . (visible|hidden)$", run("llvm-nm-22", "-S", "linked").stdout, re.M
    )
    places = [
        (name, offset, int(start, 16) + offset)
        for start, size, name in symbols
        for offset in range(int(size, 16))
    ]
    addresses = "".join(f"{address:#x}\n" for _, _, address in places)
    answers = run(
        tool("llvm-symbolizer-22"), "-e", "linked", "--output-style=JSON", input=addresses
    )
    for (name, offset, _), answer in zip(places, answers.stdout.splitlines(), strict=True):
        frames = json.loads(answer)["Symbol"]
        words = [f"{f['FileName']}:{f['Line']}:{f['Column']} {f['FunctionName']}" for f in frames]
        yield f"byte {name} {offset} {' '.join(words).rpartition(' ')[0]}"


@pytest.mark.parametrize(
    "command",
    [
        "gcc -gdwarf-4",
        "gcc -gdwarf-5 -ffunction-sections",
        "clang-19 -gdwarf-4 -ffunction-sections",
        "clang-22 -gdwarf-5",
        "clang-22 -gdwarf-5 -mcmodel=large -fno-pic",
        "clang-22 -gdwarf-5 --target=aarch64-linux-gnu",
    ],
)
def test_every_byte_has_the_stack_that_llvm_gives(command):
    result = run(DESCRIBE, build(*command.split()))
    assert result.stderr == ""
    assert functions(result.stdout) == dict.fromkeys(["visible", "hidden"], ["unwinds", "unloaded"])
    stacks = sorted(re.findall("^byte .*", result.stdout, re.M))
    assert stacks == sorted(expected_stacks())
    assert any(re.search("innermost .* middle ", stack) for stack in stacks)


@pytest.mark.parametrize(("flags", "warning"), [((), ""), (("-g", "-gz"), "lack lines")])
def test_names_and_unwinding_need_no_dwarf(flags, warning):
    result = run(DESCRIBE, build("gcc", *flags))
    assert functions(result.stdout) == dict.fromkeys(["visible", "hidden"], ["unwinds", "unloaded"])
    assert "byte" not in result.stdout
    assert warning in result.stderr and bool(result.stderr) == bool(warning)


def test_an_object_that_was_not_linked_is_refused():
    source = '__attribute__((section(".text.dead"))) void f(void) {}'
    run(tool("gcc"), "-c", "-xc", "-", "-o", "n.o", input=source)
    assert "has no address" in run(DESCRIBE, "n.o", status=1).stderr


def test_damaged_objects_do_no_harm():
    output = run(DESCRIBE, build("clang-22", "-g"), 2000).stdout
    assert 0 < int(re.match(r"refused (\d+)", output)[1]) < 2000


@pytest.mark.skipif(SANITIZED, reason="it replaces the allocator, as ASan does")
def test_each_allocation_may_fail():
    source = """static int inlined(volatile int *p) { return *p * 7; }
                int entry(volatile int *p) { return inlined(p) + 1; }"""
    run(tool("gcc"), "-O2", "-g", "-c", "-xc", "-", "-o", "n.o", input=source)
    others = [PROGRAMS / "llvm/engine.c", PROGRAMS / "jit_library/failing_allocator.c"]
    program = compile_program("llvm/no_memory.c", *others, "-fno-builtin", "-rdynamic", *LINKING)
    assert int(run(program, "n.o").stdout) > 50


def test_draining_follows_the_list():
    for name in ("aaa", "bbb"):
        run(tool("gcc"), "-c", "-xc", "-", "-o", name, input=f"void {name}(void) {{}}")
    engine = compile_program("llvm/engine.c", "-shared", "-fPIC", output="engine.so")
    flags = [engine, *LINKING]
    flags += ["-fsanitize=address,undefined"] if SANITIZED else []
    program = compile_program("llvm/draining.c", *flags, compiler="clang-22")
    *results, last = run(program, "aaa", "bbb").stdout.splitlines()
    assert results == ["drained"] * 4
    assert last.startswith("skipped a JIT's object")
    assert [name for name, _, _ in dump_events()] == ["aaa", None, "bbb", None]


def test_only_the_public_names_are_visible():
    header = (ROOT / "include/perfloom/object.h").read_text()
    declared = set(re.findall(r"PERFLOOM_API [^(]*?(\w+)\(", header))
    for flag, library in (("-D", "libperfloom-object.so"), ("-g", "libperfloom-object.a")):
        names = run("nm", flag, "--defined-only", BUILD / library).stdout
        assert set(re.findall(r" [^A] (?!___asan)(\w+)", names)) == declared
    assert "LLVM" not in run("objdump", "-p", BUILD / "libperfloom-object.so").stdout
    assert run(f"{DESCRIBE}-static", build("gcc", "-g")).stdout == run(DESCRIBE, "n.o").stdout
