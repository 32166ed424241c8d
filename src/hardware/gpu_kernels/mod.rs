//! The kernels of an AMDHSA code object.

mod descriptor;
mod registers;
mod target;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::elf::{ELFMAG, EM_AMDGPU};
use object::read::elf::{ElfFile64, FileHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

pub use descriptor::Kernel;
pub use target::Target;

const MAX_BYTES: u64 = 1 << 30;
const HEADER_BYTES: u64 = 64;

// These are byte offsets in the ELF header.
const OS_ABI_OFFSET: usize = 7;
const ABI_VERSION_OFFSET: usize = 8;
const MACHINE_OFFSET: usize = 18;

const OS_ABI_AMDHSA: u8 = 64;
/// The ABI version that stands for code object version 2.
const ABI_VERSION_V2: u8 = 0;

const DAMAGED: &str = "the code object is cut short or corrupt";
const UNPACK: &str =
    "extract its code objects first, with `roc-obj` or `llvm-objdump --offloading`";

/// An ELF file of GPU kernels for one target.
pub struct CodeObject {
    pub target: Target,
    /// The kernels, in the order of their descriptors in the file.
    pub kernels: Vec<Kernel>,
}

impl CodeObject {
    /// Reads a code object. The header is checked first, so that a large file of another kind is
    /// not read.
    pub fn load(path: &Path) -> Result<CodeObject> {
        let file = File::open(path)?;
        let mut bytes = Vec::new();
        (&file).take(HEADER_BYTES).read_to_end(&mut bytes)?;
        check_kind(&bytes)?;
        ensure!(file.metadata()?.len() <= MAX_BYTES, "it is larger than the limit of 1 GiB");
        file.take(MAX_BYTES).read_to_end(&mut bytes)?;
        CodeObject::parse(&bytes)
    }

    fn parse(bytes: &[u8]) -> Result<CodeObject> {
        let elf = ElfFile64::<LittleEndian>::parse(bytes).context(DAMAGED)?;
        let machine = elf.elf_header().e_flags(LittleEndian).0 as u8;
        let target = Target::of(machine)
            .with_context(|| format!("its target, EF_AMDGPU_MACH {machine:#04x}, is unknown"))?;
        ensure!(elf.sections().next().is_some(), "{DAMAGED}: it has no sections");

        // A linked object lists each kernel in both symbol tables, so the map drops the repeats.
        let mut kernels = BTreeMap::new();
        for symbol in elf.symbols().chain(elf.dynamic_symbols()) {
            // The descriptor of the kernel `NAME` is the symbol `NAME.kd`.
            let Some(name) = symbol.name_bytes().context(DAMAGED)?.strip_suffix(b".kd") else {
                continue;
            };
            let Some(section_index) = symbol.section_index() else { continue };
            let name = String::from_utf8_lossy(name).into_owned();
            let section = elf.section_by_index(section_index).context(DAMAGED)?;
            let data =
                section.data_range(symbol.address(), descriptor::SIZE as u64).context(DAMAGED)?;
            let Some(bytes) = data.and_then(<[u8]>::first_chunk) else {
                bail!("{DAMAGED}: the descriptor of {name:?} does not fit in its section");
            };
            let position = (section_index.0, symbol.address(), name.clone());
            kernels.insert(position, Kernel::decode(name, target, bytes));
        }
        Ok(CodeObject { target, kernels: kernels.into_values().collect() })
    }
}

/// Checks by its first bytes that a file is a code object, and otherwise says what it is.
fn check_kind(start: &[u8]) -> Result<()> {
    const NOT: &str = "not an AMDHSA code object";
    let bundle = start.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") || start.starts_with(b"CCOB");
    ensure!(!bundle, "{NOT} but an offload bundle: unpack it with clang-offload-bundler");
    ensure!(start.starts_with(&ELFMAG), "{NOT}: it is not an ELF file");
    ensure!(start.len() as u64 >= HEADER_BYTES, DAMAGED);
    ensure!(
        start[MACHINE_OFFSET..].starts_with(&EM_AMDGPU.0.to_le_bytes()),
        "{NOT}: it is for another processor. If it is a HIP program or library, {UNPACK}"
    );
    ensure!(
        start[OS_ABI_OFFSET] == OS_ABI_AMDHSA,
        "{NOT}: it is for another runtime, such as PAL or Mesa"
    );
    ensure!(
        start[ABI_VERSION_OFFSET] != ABI_VERSION_V2,
        "code object version 2 has no kernel descriptors; 3 and later do"
    );
    Ok(())
}

#[cfg(test)]
mod tests;
