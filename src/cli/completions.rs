#[derive(clap::Args)]
pub struct Args {}
pub fn completions(_: Args) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
pub fn man() -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
