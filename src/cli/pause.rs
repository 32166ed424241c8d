#[derive(clap::Args)]
pub struct Args {}
pub fn pause(_: Args, _: &crate::config::Config) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
pub fn resume(_: Args, _: &crate::config::Config) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
