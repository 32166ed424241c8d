"""The crate compiles for Arm servers, with the oldest Rust that it claims to support."""

import os
import tomllib

import tools

TARGET = "aarch64-unknown-linux-gnu"


def test_cargo_check_passes_for_aarch64():
    manifest = tomllib.loads((tools.ROOT / "Cargo.toml").read_text())
    version = manifest["package"]["rust-version"] + ".0"
    rust = tools.conda(f"rust={version}", f"rust-std-{TARGET}={version}")
    # ring's build script compiles C even for a check.
    tools.apt("gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross")
    environment = os.environ | {
        "RUSTC": str(rust / "bin/rustc"),
        "CARGO_TARGET_DIR": str(tools.CACHE / "target-aarch64"),
        "CARGO_INCREMENTAL": "0",
    }
    check = [rust / "bin/cargo", "check", "--locked", "--target", TARGET]
    messages = tools.run(*check, "--message-format=json", cwd=tools.ROOT, env=environment)
    assert '{"reason":"build-finished","success":true}' in messages
