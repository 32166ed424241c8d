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

const MOST_BYTES: u64 = 1 << 30;
const HEADER_BYTES: u64 = 64;
const OS_ABI_AMDHSA: u8 = 64;
const DAMAGED: &str = "the code object is cut short or corrupt";
const UNPACK: &str =
    "extract its code objects first, with `roc-obj` or `llvm-objdump --offloading`";

pub struct CodeObject {
    pub target: Target,
    pub kernels: Vec<Kernel>,
}

impl CodeObject {
    pub fn load(path: &Path) -> Result<CodeObject> {
        let file = File::open(path)?;
        let mut bytes = Vec::new();
        (&file).take(HEADER_BYTES).read_to_end(&mut bytes)?;
        check_kind(&bytes)?;
        ensure!(file.metadata()?.len() <= MOST_BYTES, "it is larger than the limit of 1 GiB");
        file.take(MOST_BYTES).read_to_end(&mut bytes)?;
        CodeObject::parse(&bytes)
    }

    fn parse(bytes: &[u8]) -> Result<CodeObject> {
        let elf = ElfFile64::<LittleEndian>::parse(bytes).context(DAMAGED)?;
        let machine = elf.elf_header().e_flags(LittleEndian).0 as u8;
        let target = Target::of(machine)
            .with_context(|| format!("its target, EF_AMDGPU_MACH {machine:#04x}, is unknown"))?;
        ensure!(elf.sections().next().is_some(), "{DAMAGED}: it has no sections");

        // By position, because a linked object lists each kernel in both symbol tables.
        let mut kernels = BTreeMap::new();
        for symbol in elf.symbols().chain(elf.dynamic_symbols()) {
            let name = symbol.name_bytes().context(DAMAGED)?.strip_suffix(b".kd");
            let Some((name, section)) = name.zip(symbol.section_index()) else { continue };
            let name = String::from_utf8_lossy(name).into_owned();
            let data = elf
                .section_by_index(section)
                .and_then(|section| section.data_range(symbol.address(), descriptor::SIZE as u64));
            let Some(bytes) = data.context(DAMAGED)?.and_then(<[u8]>::first_chunk) else {
                bail!("{DAMAGED}: the descriptor of {name:?} does not fit in its section");
            };
            let position = (section.0, symbol.address(), name.clone());
            kernels.insert(position, Kernel::decode(name, target, bytes));
        }
        Ok(CodeObject { target, kernels: kernels.into_values().collect() })
    }
}

/// Says what a file is, from its first bytes, if it is not what is wanted.
fn check_kind(start: &[u8]) -> Result<()> {
    const NOT: &str = "not an AMDHSA code object";
    let bundle = start.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") || start.starts_with(b"CCOB");
    ensure!(!bundle, "{NOT} but an offload bundle: unpack it with clang-offload-bundler");
    ensure!(start.starts_with(&ELFMAG), "{NOT}: it is not an ELF file");
    ensure!(start.len() as u64 >= HEADER_BYTES, DAMAGED);
    ensure!(
        start[18..20] == EM_AMDGPU.0.to_le_bytes(),
        "{NOT}: it is for another processor. If it is a HIP program or library, {UNPACK}"
    );
    ensure!(start[7] == OS_ABI_AMDHSA, "{NOT}: it is for another runtime, such as PAL or Mesa");
    ensure!(start[8] != 0, "code object version 2 has no kernel descriptors; 3 and later do");
    Ok(())
}

#[cfg(test)]
mod tests;
