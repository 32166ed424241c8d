pub fn platform(
    _machine: &str,
    _: &crate::config::Config,
) -> anyhow::Result<crate::platform::Platform> {
    anyhow::bail!("not built yet")
}
