"""What `verify` expects of its kernels, against a count of their disassembled instructions."""

import json
import re
import subprocess
import tomllib

import harness
import tools

BITS = {"xmm": 128, "ymm": 256, "zmm": 512}


def loops(objdump, *args):
    """The instructions of each loop in the kernels' section, with the branch that closes it."""
    listing = tools.run(objdump, "-d", "--no-show-raw-insn", "-j", "hwc_kernels", *args)
    lines = re.findall(r"^ *([0-9a-f]+):\s+(.*)$", listing, re.M)
    code = [(int(address, 16), " ".join(text.split())) for address, text in lines]
    found = []
    for end, text in code:
        branch = re.match(r"(?:jne|b\.ne) (?:0x)?([0-9a-f]+)", text)
        if branch and (start := int(branch[1], 16)) < end:
            found.append([text for address, text in code if start <= address <= end])
    return found


def x86_arithmetic(instruction):
    """Its bits per number and per vector, and its kind. None unless it does floating point."""
    match = re.match(r"v?(add|mul|fmadd231)([sp])([sd]) (.mm)", instruction)
    if not match:
        return None
    operation, shape, precision, register = match.groups()
    size = {"s": 32, "d": 64}[precision]
    bits = BITS[register] if shape == "p" else None
    return size, bits, "fma" if operation == "fmadd231" else "mul+add"


def arm_arithmetic(instruction, sve_bits):
    match = re.match(r"(fadd|fmul|fmadd|fmla) ([dsvz])\d+(?:\.\d?([ds]))?,", instruction)
    if not match:
        return None
    operation, register, element = match.groups()
    size = {"s": 32, "d": 64}[element or register]
    fused = "sve fma" if register == "z" else "fma"
    bits = {"v": 128, "z": sve_bits}.get(register)
    return size, bits, "mul+add" if operation in ("fadd", "fmul") else fused


def flops_by_kernel(all_loops, classify):
    """Names each loop after the arithmetic that it holds, and counts that."""
    kernels = {}
    for loop in all_loops:
        if operations := list(filter(None, map(classify, loop))):
            [(size, bits, kind)] = set(operations)
            name = f"fp{size} {f'{bits}-bit' if bits else 'scalar'} {kind}"
            flops = len(operations) * (bits or size) // size * (2 if "fma" in kind else 1)
            kernels[name] = {"flops": flops, "instructions": len(loop)}
    return kernels


def test_x86_kernels_do_what_verify_expects(binary):
    tools.apt("binutils")
    found = loops("objdump", "-M", "intel", binary)
    kernels = flops_by_kernel(found, x86_arithmetic)
    # Also those that this CPU cannot run.
    assert {name: kernel["flops"] for name, kernel in kernels.items()} == {
        f"fp{size} {width} {kind}": 16 * (bits or size) // size
        for size in (64, 32)
        for width, bits in [("scalar", 0), ("128-bit", 128), ("256-bit", 256), ("512-bit", 512)]
        for kind in ("mul+add", "fma")
    }

    command, environment = [binary, "verify", "--json"], harness.clean_environment()
    done = subprocess.run(command, capture_output=True, env=environment, check=False)
    findings = [json.loads(line) for line in done.stdout.splitlines()]
    counted = [it for it in findings if it["measurement"] in ("flops", "instructions")]
    # The jobs in cgroups run one of the same kernels, and only where FLOPs are counted.
    counted = [it for it in counted if it["kernel"] != "arithmetic in a cgroup"]
    assert len(counted) >= 5
    for finding in counted:
        per_round = kernels[finding["kernel"]][finding["measurement"]]
        assert finding["expected"] == finding["rounds"] * per_round > 0

    streams = [loop for loop in found if any("PTR" in text for text in loop)]
    assert sorted(loop[0].split()[0] for loop in streams) == ["add", "movnti"]
    for loop in streams:
        offsets = re.findall(r"QWORD PTR \[\w+(?:\+(0x\w+))?\]", " ".join(loop))
        assert [int(offset or "0", 16) for offset in offsets] == list(range(0, 64, 8))
        assert re.fullmatch(r"add \w+,0x40", loop[8])


def test_arm_kernels_give_the_right_sums_and_do_what_verify_expects(tmp_path):
    tools.apt("qemu-user", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross")
    version = tomllib.loads((tools.ROOT / "Cargo.toml").read_text())["package"]["rust-version"]
    rust = tools.conda(f"rust={version}.0", f"rust-std-aarch64-unknown-linux-gnu={version}.0")
    program = tmp_path / "kernels"
    tools.run(
        *(rust / "bin/rustc", "--edition=2024", "--test", "-O", "-o", program),
        *("--target=aarch64-unknown-linux-gnu", "-Clinker=aarch64-linux-gnu-gcc"),
        tools.ROOT / "src/os/kernels/mod.rs",
    )
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "max,sve256=on"]
    output = tools.run(*qemu, program, "--show-output")
    assert "2 passed" in output

    found = loops("aarch64-linux-gnu-objdump", program)
    kernels = flops_by_kernel(found, lambda instruction: arm_arithmetic(instruction, 256))
    expected = re.findall(r"^(.*): (\d+) FLOPs a round", output, re.M)
    assert len(expected) == 10
    assert {name: int(flops) for name, flops in expected} == {
        name: kernel["flops"] for name, kernel in kernels.items()
    }
    assert f"{kernels['fp64 scalar mul+add']['instructions']} instructions a round" in output
