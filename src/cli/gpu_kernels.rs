//! `gpu-kernels`: what a code object was built for, and what its kernels ask of the chip.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::config::Config;
use crate::hardware::gpu_kernels::{CodeObject, Kernel, Target};
use crate::os::platform::Platform;
use crate::reports::table;
use crate::sources::amd_gpu;

const LINE_WIDTH: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// An AMDHSA code object (.hsaco, .co or .o)
    file: PathBuf,

    /// Print one JSON object per kernel and line
    #[arg(long, env = "HWC_JSON")]
    json: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    kernel: &'a Kernel,
    matches_local_gpu: Option<bool>,
}

pub fn list(args: Args, config: &Config) -> Result<()> {
    let object = CodeObject::load(&args.file).with_context(|| args.file.display().to_string())?;
    let (matches_local_gpu, verdict) =
        compare(object.target, &crate::agent::open_platform(config)?);
    let mut out = io::stdout().lock();
    if !args.json {
        writeln!(out, "Built for {}. {}", object.target.name, table::printable(&verdict))?;
    }
    if object.kernels.is_empty() {
        writeln!(io::stderr(), "warning: the code object has no kernels")?;
    }
    for kernel in &object.kernels {
        if args.json {
            writeln!(out, "{}", serde_json::to_string(&Line { kernel, matches_local_gpu })?)?;
        } else {
            print(&mut out, kernel)?;
        }
        for warning in &kernel.warnings {
            writeln!(io::stderr(), "warning: {}: {warning}", table::printable(&kernel.name))?;
        }
    }
    Ok(())
}

/// Whether a GPU of this machine has the target, if that can be told, and the same in words.
fn compare(target: Target, platform: &Platform) -> (Option<bool>, String) {
    let mut fits = Vec::new();
    let mut gpus = Vec::new();
    for (address, device) in amd_gpu::find_devices(&*platform.files) {
        let chip = device.gfx_target.as_deref();
        fits.push(chip.map(|chip| target.runs_on(chip)));
        gpus.push(format!("{address} is {}", chip.unwrap_or("not in the KFD topology")));
    }
    let gpus = gpus.join(", ");
    if fits.is_empty() {
        (Some(false), "No local GPU matches: this machine has no AMD GPU.".to_owned())
    } else if fits.contains(&Some(true)) {
        (Some(true), format!("A local GPU matches: {gpus}."))
    } else if fits.contains(&None) {
        (None, format!("Cannot tell whether it runs here: {gpus}."))
    } else {
        (Some(false), format!("No local GPU matches: {gpus}."))
    }
}

fn print(out: &mut impl Write, kernel: &Kernel) -> io::Result<()> {
    let Kernel { vgprs, lds_bytes, scratch_bytes, wavefront_size, .. } = kernel;
    let stack = if kernel.uses_dynamic_stack { " and a dynamic stack" } else { "" };
    writeln!(out, "\n{}", table::printable(&kernel.name))?;
    writeln!(
        out,
        "  VGPRs {vgprs}, LDS {lds_bytes} bytes, scratch {scratch_bytes} bytes{stack}, \
         wavefront size {wavefront_size}"
    )?;
    for (number, register) in (1..).zip([&kernel.rsrc1, &kernel.rsrc2, &kernel.rsrc3]) {
        let mut line = format!("  COMPUTE_PGM_RSRC{number} {:#010x} ", register.raw);
        for (name, value) in &register.fields {
            let field = format!(" {name}={value}");
            if line.len() + field.len() > LINE_WIDTH {
                writeln!(out, "{line}")?;
                line = "   ".to_owned();
            }
            line += &field;
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
