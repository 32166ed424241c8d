#[derive(clap::Args)]
pub struct Args {}
pub fn run(_: Args, _: super::flags::Flags) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
