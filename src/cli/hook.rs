#[derive(clap::Args)]
pub struct Args {}
pub fn run(_: Args, _: &crate::config::Config) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
